// The composer: its textarea, the saved draft, and focus management.
import { $, $$, clearNotice, generateId, getCursor, isComposing, isRunning, on, restoreFocus, settings, showError } from "./dom.js";
import { hostPage, isFramed, tabState, updateTabState } from "./state.js";

const GUEST_DRAFT_TTL_MS = 30 * 60 * 1000;
const supportsFieldSizing = CSS.supports("field-sizing", "content");
let textarea;
let hasBusyNotice = false;

const getVisitorId = () => getCursor()?.split(".")[0];
const getDraftFields = () => [textarea, ...$$("#person :is(input[type=email], textarea)")];
const getCommentFields = () => $$("[data-comment]");

function resizeTextarea() {
  if (supportsFieldSizing) return;
  textarea.style.height = "";
  if (textarea.value) textarea.style.height = `${textarea.scrollHeight}px`;
}

// `sent` is the `{ id, text }` of the last question that the server has not acknowledged.
// `comments` has the unsent rating comments by attempt key, including those of other conversations.
function saveDraft(sent = tabState.draft?.sent) {
  const texts = getDraftFields().map((field) => field.value);
  const hasPhotos = !!$("#chosen > *");
  const comments = { ...tabState.draft?.comments };
  for (const field of getCommentFields()) comments[field.dataset.comment] = field.value;
  updateTabState({ draft: { visitor: getVisitorId(), at: Date.now(), texts, comments, sent, hasPhotos } });
  resizeTextarea();
}

// A draft must never leak to the next customer. It does transfer from a guest to the customer that
// they sign in as, and it survives the expiry of a customer's token.
function isOwnDraft({ visitor = "", at, hasExpired }) {
  if (visitor === getVisitorId()) return true;
  if (getVisitorId().startsWith("guest")) return hasExpired;
  return visitor.startsWith("guest") && Date.now() - at < GUEST_DRAFT_TTL_MS;
}

function restoreDraft() {
  const draft = tabState.draft ?? {};
  if (isOwnDraft(draft)) {
    getDraftFields().forEach((field, index) => (field.value ||= draft.texts[index] ?? ""));
    // A guest's draft now belongs to this customer, and must not transfer to another.
    if (getVisitorId().startsWith("customer")) updateTabState({ draft: { ...draft, visitor: getVisitorId() } });
    if (draft.hasPhotos && $("#photos")) showLostPhotosError(tabState.draft);
  } else if (tabState.draft && !isFramed) {
    // In the widget, the host page may still call identify(). The loader clears the draft on sign-out.
    updateTabState({ draft: null });
  }
  resizeTextarea();
}

// Only an answer's owner gets its comment field, so this needs no check of the visitor.
function restoreComments() {
  for (const field of getCommentFields()) {
    const text = tabState.draft?.comments?.[field.dataset.comment];
    if (!text || field.value) continue;
    field.value = text;
    field.closest("details").open = true;
  }
}

// Photos are too large for `tabState`. The error repeats until it has been shown in an open chat.
function showLostPhotosError(draft) {
  showError($("#photos").dataset.lost);
  if (!isFramed || hostPage.open) updateTabState({ draft: { ...draft, hasPhotos: false } });
}

// Remove the acknowledged question from the textarea, and keep any text typed after it.
function clearSentText() {
  const { text } = tabState.draft?.sent ?? {};
  if (text === undefined) return;
  if (textarea.value.startsWith(text)) textarea.value = textarea.value.slice(text.length);
  saveDraft(null);
}

on("keydown", (event) => {
  if (event.target !== textarea || event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
  event.preventDefault();
  if (!isRunning()) textarea.form.requestSubmit();
  else if (textarea.value.trim() && !("sending" in textarea.form.dataset)) {
    showError(settings.pleaseWait);
    hasBusyNotice = true;
  }
});

on("input", (event) => textarea && [...getDraftFields(), ...getCommentFields()].includes(event.target) && saveDraft());

on("chat:changed", () => {
  if (textarea !== $("#question")) {
    textarea = $("#question");
    if (textarea) restoreDraft();
  }
  restoreComments();
  const sent = textarea && tabState.draft?.sent;
  const isDelivered = sent && $(`[data-id^="${sent.id}-"]`);
  if (isDelivered) clearSentText();
  if (isDelivered || (hasBusyNotice && !isRunning())) {
    clearNotice();
    hasBusyNotice = false;
  }
  if (document.activeElement.id === "stop" && !$("#ask[data-busy]")) restoreFocus();
});

// An unacknowledged question keeps its id, which is the idempotency key if it is sent again.
on("chat:sending", ({ detail: { form, fields } }) => {
  if (form !== textarea?.form) return;
  const previous = tabState.draft?.sent;
  const sent = previous?.text === textarea.value ? previous : { id: generateId(), text: textarea.value };
  fields.set("id", sent.id);
  saveDraft(sent);
});

on("chat:sent", ({ detail: { form, ok } }) => {
  if (ok && form.matches("#ask")) clearSentText();
  const dialog = form.closest("#person");
  if (dialog) {
    $(".problem", dialog).replaceChildren(...(ok ? [] : $("#notice").childNodes));
    if (!ok) return;
    form.reset();
    $("[name=id]", form).value = generateId();
    saveDraft();
    dialog.close();
  }
  const { activeElement } = document;
  if (activeElement === document.body || !activeElement.getClientRects().length || form.matches("#new-chat")) {
    if (form.matches("#earlier")) $("#log").focus();
    else restoreFocus();
  }
});

// Stop replaces Send at the same position, so the second click of a double click would hit it.
on("click", (event) => event.target.id === "stop" && event.detail > 1 && event.preventDefault());
