// The editors of the review page: one for a text output, and a form for a JSON output.
"use strict";

// `getEdit` returns what the service accepts, and `getState` what `load` restores from a draft.
function createEditor(element, service) {
  return element.matches("textarea") ? createTextEditor(element) : createFormEditor(element, service);
}

function createTextEditor(textarea) {
  const getText = () => textarea.value;
  function load(text = JSON.parse(textarea.dataset.text)) {
    textarea.value = text;
    textarea.rows = Math.min(textarea.value.split("\n").length + 3, 30);
    textarea.setSelectionRange(0, 0);
  }
  return { load, loadEdit: load, getEdit: getText, getState: getText, describeEdit: getText };
}

// The edit is a list of changes whose values are strings, so no number is ever a JavaScript double.
function createFormEditor(form, { postEdit, runTask }) {
  let appliedChanges = []; // those that the service has rendered into the form
  let initialValues = new Map();

  const findElement = (path) => form.querySelector(`[data-path="${CSS.escape(path)}"]:not(button)`);
  const toEdit = (changes) => changes.map(({ path, type, value }) => ({ path: JSON.parse(path), type, value }));
  const listChanges = () => [...appliedChanges, ...listTypedChanges()];

  function buildChange(element, value) {
    const label = element.closest(".form-field").querySelector(".form-label > *").textContent;
    const description = `${label}: ${element.matches("button") ? element.textContent : value}`;
    return { path: element.dataset.path, type: element.dataset.type, value, description };
  }

  function listTypedChanges() {
    const changedInputs = [...initialValues.keys()].filter((input) => input.value !== initialValues.get(input));
    return changedInputs.map((input) => buildChange(input, input.value));
  }

  async function load({ applied = [], typed = [] } = {}) {
    form.inert = true; // input during the request would be lost
    const { html } = await postEdit("form", toEdit(applied)).finally(() => (form.inert = false));
    form.innerHTML = html; // the service has escaped the text
    appliedChanges = applied;
    const inputs = [...form.querySelectorAll("input, select, textarea")];
    for (const element of [...form.querySelectorAll("option"), ...inputs]) element.value = JSON.parse(element.dataset.value);
    initialValues = new Map(inputs.map((input) => [input, input.value]));
    for (const { path, value } of typed) findElement(path).value = value;
  }

  async function applyButton(button) {
    const change = buildChange(button, JSON.parse(button.dataset.value ?? '""'));
    const parentPath = button.closest(".form-field").parentElement.dataset.path;
    await load({ applied: [...listChanges(), change] });
    (findElement(change.type === "remove" ? parentPath : change.path) ?? form).focus();
    form.dispatchEvent(new Event("input", { bubbles: true })); // saves the draft
  }

  form.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button) runTask(() => applyButton(button));
  });
  form.addEventListener("input", ({ target }) => (target.ariaInvalid = null));

  return {
    load,
    getEdit: () => toEdit(listChanges()),
    getState: () => ({ applied: appliedChanges, typed: listTypedChanges() }),
    describeEdit: () => listChanges().flatMap(({ description }) => description ?? []).join("\n"),
    loadEdit(edit) {
      const changes = listChanges(); // `edit` starts with these, which have descriptions
      const addedChanges = edit.slice(changes.length).map((change) => ({ ...change, path: JSON.stringify(change.path) }));
      return load({ applied: [...changes, ...addedChanges] });
    },
    focusInvalidField(path) {
      const element = path && findElement(path);
      if (element?.dataset.type) element.ariaInvalid = "true";
      element?.focus();
    },
  };
}
