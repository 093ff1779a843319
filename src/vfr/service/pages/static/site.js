// Shared by every page: HTTP requests, WebAuthn, invitations, sign-in and sign-out.
"use strict";

const getById = (id) => document.getElementById(id);

class UserError extends Error {
  constructor(message, status, location) {
    super(message);
    this.status = status;
    this.location = location;
  }
}

async function postJson(path, body = {}) {
  let response;
  try {
    const headers = { "Content-Type": "application/json" };
    response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  } catch {
    throw new UserError("The service cannot be reached. Check your connection, and try again.");
  }
  const payload = await response.json().catch(() => null);
  if (response.ok && payload) return payload;
  const message = payload?.error ?? "the service did not answer as it should: try again";
  throw new UserError(`${message[0].toUpperCase()}${message.slice(1)}.`, response.status, payload?.place);
}

// JSON values in sessionStorage, cleared when the tab closes or on sign-out. Browsers may deny access.
const tabStorage = {
  get(name) {
    try {
      return JSON.parse(sessionStorage.getItem(name));
    } catch {
      return null;
    }
  },
  set(name, value) {
    try {
      if (value === null) sessionStorage.removeItem(name);
      else sessionStorage.setItem(name, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  },
};

function createElement(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

// Replaces the content of `containerId` with a message, and a button for `action` if `label` is given.
function showMessage(containerId, severity, text, label, action) {
  const message = createElement("p", `message ${severity}`, text);
  if (label) message.append(" ", Object.assign(createElement("button", "link", label), { onclick: action }));
  getById(containerId).replaceChildren(message);
}

const decodeBase64Url = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const encodeBase64Url = (buffer) =>
  btoa(String.fromCharCode(...new Uint8Array(buffer))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

const UNSUPPORTED_BROWSER_MESSAGE = "This browser cannot use passkeys. Open this page in an up-to-date Chrome, Edge, Firefox or Safari.";
const PASSKEY_ERROR_MESSAGES = {
  NotAllowedError: "The passkey prompt was closed or timed out, so nothing was sent. Try again when you are ready.",
  InvalidStateError: "This device has your passkey already. Sign in with it.",
  NotSupportedError: UNSUPPORTED_BROWSER_MESSAGE,
};

// Runs the WebAuthn `ceremony` ("create" or "get"), and returns the credential as JSON.
async function runCeremony(ceremony, options) {
  if (!window.PublicKeyCredential) throw new UserError(UNSUPPORTED_BROWSER_MESSAGE);
  const decodeId = (entity) => ({ ...entity, id: decodeBase64Url(entity.id) });
  const publicKey = { ...options, challenge: decodeBase64Url(options.challenge) };
  if (options.user) publicKey.user = decodeId(options.user);
  for (const field of ["allowCredentials", "excludeCredentials"]) publicKey[field] = options[field]?.map(decodeId);
  let credential;
  try {
    credential = await navigator.credentials[ceremony]({ publicKey });
  } catch (error) {
    throw new UserError(PASSKEY_ERROR_MESSAGES[error.name] ?? `The passkey could not be used (${error.name}). Try another device.`);
  }
  const response = {};
  for (const field of ["clientDataJSON", "attestationObject", "authenticatorData", "signature"]) {
    if (credential.response[field]) response[field] = encodeBase64Url(credential.response[field]);
  }
  return { id: credential.id, rawId: encodeBase64Url(credential.rawId), type: credential.type, response };
}

async function signIn() {
  const { options } = await postJson("/sign-in/options");
  return postJson("/sign-in", { credential: await runCeremony("get", options) });
}

// Runs `task` unless another is in progress, so that a repeated click or key press cannot submit twice.
async function runExclusive(task, onError = (error) => showMessage("error", "bad", error.message)) {
  if (document.body.ariaBusy) return;
  document.body.ariaBusy = "true";
  getById("error")?.replaceChildren();
  try {
    await task();
  } catch (error) {
    onError(error);
  } finally {
    document.body.ariaBusy = null;
  }
}

function initJoinPage() {
  const secret = location.hash.slice(1);
  const handleError = (error) => {
    if (error.status !== 410) return showMessage("error", "bad", error.message);
    getById("invitation").hidden = true;
    getById("greeting").textContent = "This link no longer works";
    showMessage("error", "", "A link works once, and only for a few days. Ask whoever sent it for a new one.");
  };
  runExclusive(async () => {
    const { id, kind } = await postJson("/join/options", { secret });
    if (!window.PublicKeyCredential) throw new UserError(UNSUPPORTED_BROWSER_MESSAGE);
    getById("invited").textContent = id;
    getById("purpose").textContent = kind === "auditor" ? "audit what an AI has done" : "review an AI's work before it goes out";
    getById("invitation").hidden = false;
    getById("join").focus();
  }, handleError);
  getById("join").onclick = () =>
    runExclusive(async () => {
      const { options } = await postJson("/join/options", { secret });
      await postJson("/join", { secret, credential: await runCeremony("create", options) });
      location.replace("/");
    }, handleError);
  addEventListener("hashchange", () => location.reload());
}

if (getById("join")) initJoinPage();

getById("sign-in")?.addEventListener("click", ({ currentTarget: { dataset } }) =>
  runExclusive(async () => {
    await signIn();
    location.replace(dataset.next);
  }),
);

getById("sign-out")?.addEventListener("click", async () => {
  try {
    await postJson("/sign-out");
  } catch (error) {
    if (error.status !== 401) return showMessage("status", "bad", `You are still signed in. ${error.message}`);
  }
  try {
    sessionStorage.clear();
  } finally {
    location.replace("/sign-in");
  }
});

if (tabStorage.get("flash")) showMessage("status", "good", tabStorage.get("flash"));
tabStorage.set("flash", null);
