// DOM utilities, and accessors for the state that the server renders into the page.
//
// The modules communicate through events on the document:
//   chat:changed         messages, or the whole chat, were added or replaced
//   chat:sending         a form is about to be submitted. A listener may modify `detail.fields`, or
//                        set `detail.upload` to a FormData that is sent instead
//   chat:sent            the form's request completed or failed
//   chat:unauthorized    the server rejected the visitor's token or conversation
//   chat:remote-change   another tab modified the conversation
//   chat:preempted       tabs with a higher priority hold all the streams that tabs.js allows
export const $ = (selector, parent = document) => parent.querySelector(selector);
export const $$ = (selector, parent = document) => [...parent.querySelectorAll(selector)];
export const on = (type, listener, options) => document.addEventListener(type, listener, options);
export const emit = (type, detail) => document.dispatchEvent(new CustomEvent(`chat:${type}`, { detail }));
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const generateId = () => crypto.getRandomValues(new Uint32Array(2)).join("");

export const root = $("#chatapp");
export const settings = root.dataset;

// The cursor has the form "visitorId.conversationId.version", and identifies what the page shows.
export const getCursor = () => $("#chat").dataset.seen;
export const isRunning = () => !!$("[data-running]");
// True if an answer is running, or the conversation is waiting for or assigned to staff.
export const isLive = () => !!$("[data-running], #escalation-status[data-expected]");

export function showError(message) {
  const card = Object.assign(document.createElement("p"), { className: "card error", textContent: message });
  $("#notice").replaceChildren(card);
}

export const clearNotice = () => $("#notice").replaceChildren();

// On a touch screen, focusing the textarea would open the virtual keyboard over the answer.
export function restoreFocus() {
  const isTouch = matchMedia("(pointer: coarse)").matches;
  ((!isTouch && $("#question")) || $("#log")).focus();
}

// Safari ends an IME composition before its last key event, which has `keyCode` 229.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;
