// Submits forms with `data-chat` through fetch(). Other forms, such as one in a tool's card, navigate.
import { $, clearNotice, emit, getCursor, on, settings, showError } from "./dom.js";
import { hostPage, updateTabState } from "./state.js";
import { session } from "./requests.js";
import { fetchUpdates, isStreaming, sendAndStream, swapHtml } from "./stream.js";
import { broadcastChange, resetPriority } from "./tabs.js";

// An approval or a tool result may block on the server until another call ends. Uploads are slow too.
export const SLOW_REQUEST_OPTIONS = { timeoutMs: 300000 };

let isErrorObsolete; // The predicate for the last form, if that got no response.

// Return a predicate for whether `form` needs no resubmission: it was processed although its response
// was lost, or the answer that it should stop has finished.
function createObsoletePredicate(form, fields) {
  if (form.matches("#stop-answer")) return () => !$("#ask[data-busy]");
  if (fields.has("id")) return () => $(`[data-id^="${fields.get("id")}-"]`);
  const getSnapshot = () => [getCursor()?.split(".")[1], form.isConnected, form.innerHTML].join();
  const snapshot = getSnapshot();
  return () => getSnapshot() !== snapshot;
}

async function submitForm(form, fields) {
  const sessionHeaders = session.headers;
  const isPost = form.method === "post";
  const action = form.getAttribute("action");
  if (isPost) {
    resetPriority();
    updateTabState({ askedHere: true });
    for (const [name, value] of Object.entries(hostPage.page ?? {})) fields.set(`page_${name}`, value);
  }
  const detail = { form, fields };
  emit("sending", detail);
  const isObsolete = createObsoletePredicate(form, fields);
  const options = form.closest(".approval") || detail.upload ? SLOW_REQUEST_OPTIONS : {};
  const response = await (isPost ? sendAndStream(action, detail.upload ?? fields, options) : sendAndStream(`${action}?${fields}`));
  if (sessionHeaders !== session.headers) return;
  clearNotice();
  isErrorObsolete = response ? null : isObsolete;
  if (!response) showError(settings.notSent);
  else if (response.html) await swapHtml(response.html);
  emit("changed");
  emit("sent", { form, fields, ok: response?.ok });
  if (!isPost) return;
  broadcastChange();
  // A request without a response may still have been processed. A 409 means that the page is stale.
  if (!response || response.status === 409 || (response.ok && !response.stream && !isStreaming())) fetchUpdates();
}

on("submit", async (event) => {
  const form = event.target;
  if (!("chat" in form.dataset)) return;
  event.preventDefault();
  if ("sending" in form.dataset) return;
  const fields = new URLSearchParams(new FormData(form));
  if (event.submitter?.name) fields.set(event.submitter.name, event.submitter.value);
  form.dataset.sending = "";
  await submitForm(form, fields);
  delete form.dataset.sending;
});

on("chat:changed", () => {
  if (!isErrorObsolete?.()) return;
  isErrorObsolete = null;
  if ($("#notice").textContent === settings.notSent) clearNotice();
});

on("chat:remote-change", () => updateTabState({ askedHere: false }));
