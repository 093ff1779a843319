// The review page: choose, edit, confirm and sign. Input is saved as a draft, so errors do not lose it.
"use strict";

const { key, version } = (getById("run") ?? getById("unavailable")).dataset;
const draftKey = `draft ${key} ${document.body.dataset.person}`;
const LEASE_RENEWAL_INTERVAL_MS = 60_000;

// Displays the draft for a run that has since changed. It is read-only, and never submitted.
function showUnsentDraft(sections) {
  for (const [title, text] of sections.filter(([, text]) => text)) {
    const box = createElement("div", "source", "");
    box.append(createElement("h2", "", title), createElement("div", "exact", text));
    getById("unsent").append(box);
    getById("unsent").hidden = false;
  }
}

function initReviewPage() {
  const [editorElement, rationale] = [getById("editor"), getById("rationale")];
  const path = `/review/${key}`;
  const postEdit = (action, edit) => postJson(`${path}/${action}`, { version, edit });
  const runTask = (task) => runExclusive(task, handleError);
  const editor = editorElement && createEditor(editorElement, { postEdit, runTask });
  const hadHiddenCharacters = getById("hidden")?.hidden === false;
  let step = "choose"; // or "editing", or the confirmation of an "approve", an "edit" or a "reject"
  let previewResult = null;
  let isActive = false;
  let unsentEdit = null;

  const isEditing = () => step === "editing" || step === "edit";
  function saveDraft() {
    const [edit, editorState] = isEditing() ? [editor.describeEdit(), editor.getState()] : [null, null];
    return tabStorage.set(draftKey, { version, rationale: rationale.value, edit, editorState, unsentEdit });
  }

  function goToStep(nextStep, focusTarget) {
    step = nextStep;
    const visibility = {
      choices: step === "choose",
      editing: step === "editing",
      confirm: step !== "choose" && step !== "editing",
      output: !isEditing(),
      edited: !isEditing(),
      editor: step === "editing",
      preview: step === "edit",
      hidden: step === "edit" ? previewResult.has_hidden : hadHiddenCharacters && step !== "editing",
    };
    for (const [id, isVisible] of Object.entries(visibility)) getById(id)?.toggleAttribute("hidden", !isVisible);
    for (const element of document.querySelectorAll("[data-step]")) element.hidden = element.dataset.step !== step;
    rationale.setAttribute("aria-describedby", `about-${visibility.confirm ? step : "approve"}`);
    if (step === "edit") document.querySelector("#preview :is(del, ins, li)").scrollIntoView({ block: "center" });
    if (step === "editing") editorElement.parentElement.scrollIntoView();
    focusTarget?.focus({ preventScroll: true });
  }

  function handleError(error) {
    const isSaved = saveDraft();
    if (error.status === 401) {
      showMessage("error", "doubt", "Your sign-in has ended. What you typed is still here.", "Sign in again", () =>
        runExclusive(async () => {
          if ((await signIn()).id !== document.body.dataset.person) return location.reload();
          showMessage("error", "good", "You are signed in again, and can carry on.");
        }, (signInError) => {
          handleError(error);
          getById("error").prepend(createElement("p", "message bad", signInError.message));
        }),
      );
    } else if (error.status === 409) {
      const draftHint = isSaved ? "What you typed is kept." : "Copy what you typed before you go on.";
      showMessage("error", "doubt", `${error.message} ${draftHint}`, "Show it as it is now", () => {
        history.scrollRestoration = "manual"; // the reloaded page should start at the top
        location.reload();
      });
    } else if (error.status === 404) {
      const text = "This no longer needs your review. What you typed is still here, if you want to copy it.";
      showMessage("error", "doubt", text, "Go to the next one", () => getById("skip").click());
    } else {
      showMessage("error", "bad", error.message);
      if (step === "editing") editor.focusInvalidField?.(error.location);
    }
  }

  async function startEditing(editorState) {
    await editor.load(editorState);
    goToStep("editing", editorElement);
    saveDraft();
  }

  async function previewEdit() {
    const edit = editor.getEdit();
    previewResult = { ...(await postEdit("preview", edit)), edit };
    getById("preview").innerHTML = previewResult.html; // the service has escaped the text
    getById("remaining-approvals").textContent = previewResult.remaining_approvals.join(" ");
    goToStep(previewResult.changed ? "edit" : "approve", rationale);
    saveDraft();
  }

  async function removeHiddenCharacters() {
    if (step !== "edit") await startEditing();
    await editor.loadEdit((await postEdit("cleanup", editor.getEdit())).edit);
    await previewEdit();
  }

  async function signReview() {
    if (!rationale.value.trim()) {
      rationale.focus();
      throw new UserError("Say why, in a few words.");
    }
    const edit = step === "edit" ? previewResult.edit : null;
    const verdict = { version, approved: step !== "reject", rationale: rationale.value.trim(), edit };
    const successMessage = document.querySelector(`div[data-step=${step}]`).dataset.successMessage;
    const { options } = await postJson(`${path}/options`, { verdict });
    await postJson(path, { verdict, credential: await runCeremony("get", options) });
    tabStorage.set(draftKey, null);
    tabStorage.set("flash", `${successMessage}, for “${document.querySelector("h1").textContent}”.`);
    location.replace(getById("skip").href);
    await new Promise(() => {}); // stay busy until the next page loads
  }

  function goBack() {
    getById("error").replaceChildren();
    if (step === "edit") goToStep("editing", editorElement);
    else goToStep("choose", getById(step));
  }

  const actions = {
    approve: () => goToStep("approve", rationale),
    reject: () => goToStep("reject", rationale),
    edit: () => runTask(startEditing),
    "check-edit": () => runTask(previewEdit),
    clean: () => runTask(removeHiddenCharacters),
    discard: () => (getById("error").replaceChildren(), goToStep("choose", getById("edit")), saveDraft()),
    back: goBack,
  };
  for (const [id, action] of Object.entries(actions)) {
    getById(id)?.addEventListener("click", () => document.body.ariaBusy || action());
  }
  getById("confirm").onsubmit = (event) => (event.preventDefault(), runTask(signReview));
  addEventListener("input", saveDraft);

  addEventListener("keydown", (event) => {
    if (event.repeat || event.isComposing || event.altKey) return;
    let button;
    if (event.ctrlKey || event.metaKey) {
      const selector = "#editing:not([hidden]) #check-edit, button[data-step]:not([hidden])";
      button = event.key === "Enter" && document.querySelector(selector);
    } else if (event.key === "Escape") {
      button = !getById("confirm").hidden && getById("back");
    } else if (step === "choose") {
      button = getById({ a: "approve", e: "edit", r: "reject", s: "skip" }[event.key.toLowerCase()]);
    }
    if (button) {
      event.preventDefault();
      button.click();
    }
  });

  // Renew the lease only while the reviewer is active.
  for (const eventType of ["keydown", "pointermove", "pointerdown", "scroll"]) {
    addEventListener(eventType, () => (isActive = true));
  }
  setInterval(async () => {
    if (!isActive || document.body.ariaBusy) return;
    isActive = false;
    try {
      const { held: hasLease } = await postJson(`${path}/hold`, { version });
      if (!hasLease) showMessage("error", "doubt", "While you were away, someone else opened this. You can still finish it.");
    } catch (error) {
      if ([401, 404, 409].includes(error.status) && !document.body.ariaBusy) handleError(error);
    }
  }, LEASE_RENEWAL_INTERVAL_MS);

  const draft = tabStorage.get(draftKey);
  if (!draft) return;
  const isStale = draft.version !== version;
  rationale.value = draft.rationale;
  unsentEdit = (isStale && draft.edit) || draft.unsentEdit;
  showUnsentDraft([["Your earlier wording, which was not sent", unsentEdit]]);
  if (isStale) showMessage("status", "doubt", "This has changed since you last saw it, so please read it again. What you typed is kept.");
  if (!isStale && draft.edit !== null && editor) runTask(() => startEditing(draft.editorState ?? draft.edit));
  else saveDraft();
}

if (getById("run")) {
  initReviewPage();
} else {
  const { rationale, edit, unsentEdit } = tabStorage.get(draftKey) ?? {};
  showUnsentDraft([["Your reason, which was not sent", rationale], ["Your wording, which was not sent", edit ?? unsentEdit]]);
}
