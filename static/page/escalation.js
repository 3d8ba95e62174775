// Escalation to staff: the request dialog, and read receipts for staff replies.
import { $, $$, getCursor, on } from "./dom.js";
import "./dialogs.js";
import { hostPage, isFramed, tabState } from "./state.js";
import { buildUrl, sendRequest } from "./requests.js";
import { swapHtml } from "./stream.js";

let rejectedQuestion;
let lastReceiptPath;

// This runs after the listener in dialogs.js, which opens the dialog.
on("click", async (event) => {
  const dialog = event.target.closest("[popovertarget=person]") && $("#person");
  if (!dialog?.open) return;
  // Not in the HTML, because Back would then restore the field for the next visitor.
  $("[type=email]", dialog)?.setAttribute("autocomplete", "email");
  $("input:not([type=hidden]), textarea", dialog).focus(); // Safari would focus a hidden input.
  // Staff presence may have changed since the page was rendered.
  const response = $("#escalation-status[data-staffed]") && (await sendRequest(buildUrl("person")));
  if (response?.ok) await swapHtml(response.html);
});

// A rate-limited question is attached to the escalation request. After a reload, the draft supplies it.
on("chat:sent", ({ detail: { form, fields, ok } }) => {
  if (ok) rejectedQuestion = null;
  else if (form.matches("#suggestions")) rejectedQuestion = { id: fields.get("id"), text: fields.get("text") };
});

on("chat:sending", ({ detail: { form, fields } }) => {
  const isOwnDraft = tabState.draft?.visitor === getCursor()?.split(".")[0];
  const question = (isOwnDraft && tabState.draft.sent) || rejectedQuestion;
  if (!form.closest("#person") || !question) return;
  fields.set("question", question.text);
  fields.set("question_id", question.id);
});

// The server does not email a staff reply that has a read receipt.
export async function sendReadReceipt() {
  const message = $$(".message:has(> .staff)").at(-1);
  if (!message || !getCursor() || document.hidden || (isFramed && !hostPage.open)) return;
  const path = `received/${getCursor().split(".")[1]}/${message.id.slice(1)}`;
  if (path === lastReceiptPath) return;
  lastReceiptPath = path;
  if (!(await sendRequest(buildUrl(path), new URLSearchParams()))) lastReceiptPath = null;
}

on("chat:changed", sendReadReceipt);
on("visibilitychange", sendReadReceipt);
