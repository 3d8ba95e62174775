// The launcher's unread badge, which means that no tab has displayed the conversation's last message.
//
// The host page stores one unread state for all of its tabs. The loader reads these fields:
//   unread          whether to render the badge
//   expected        an answer or a staff reply is pending, so each host page loads this frame
//   cursor, until   before `until`, each host page asks the server for changes after `cursor`
import { $, $$, getCursor, isRunning, on } from "./dom.js";
import { hostPage, updateSharedState } from "./state.js";
import { fetchUpdates } from "./stream.js";
import { isSignedIn } from "./auth.js";

const UNREAD_POLL_PERIOD_MS = 14 * 24 * 60 * 60 * 1000;
const DELIVERY_TIMEOUT_MS = 10000; // After this, a submitted form is assumed to be lost.
const getUnreadKey = () => (hostPage.customer ? "news" : "guestNews");
let lastWriteKey;
let deliveryTimer;

// The fingerprint changes when a message is added or an answer continues, and is language-independent.
function getLastMessageFingerprint(conversationId) {
  const message = $(".message:last-child");
  if (!message || message.matches(".asked")) return null;
  return [conversationId, message.id, message.dataset.attempt, $$(".parts > *", message).length].join();
}

export function updateUnreadState() {
  if (!getCursor()) return;
  const stored = hostPage.shared[getUnreadKey()];
  const [, conversationId, version] = getCursor().split(".");
  const [storedConversationId, storedVersion] = stored?.cursor?.split(".") ?? [];
  const isPageStale = conversationId === storedConversationId && +version < +storedVersion;
  if (isPageStale || (hostPage.customer && !isSignedIn())) return;

  // A form was submitted, possibly from the previous page, and the cursor has not advanced yet.
  clearTimeout(deliveryTimer);
  if (stored?.sentAt > Date.now() - DELIVERY_TIMEOUT_MS && (stored.cursor ?? ".0") === `${conversationId}.${version}`) {
    deliveryTimer = setTimeout(() => fetchUpdates().then(updateUnreadState), 1000);
    return;
  }

  const fingerprint = getLastMessageFingerprint(conversationId);
  const isBusy = isRunning() || !!$("[data-call]");
  const isPending = isBusy || !!$("[data-expected]");
  const isVisible = hostPage.open && !document.hidden;
  // A guest's badge persists after sign-in. With no previous state, only staff replies count as unread.
  const previous = stored ?? (hostPage.shared.guestNews?.unread ? hostPage.shared.guestNews : null);
  const wasReadElsewhere = !previous && !$(".message:not(:has(~ .asked)) > .staff");
  const readFingerprint = (isVisible || wasReadElsewhere) && !isBusy ? fingerprint : previous?.shown;
  const unread = !isBusy && !!fingerprint && fingerprint !== readFingerprint;
  const state = { cursor: `${conversationId}.${version}`, expected: isPending, shown: readFingerprint, unread };

  // Write only when this tab's inputs change. Otherwise two tabs that disagree would loop forever.
  const writeKey = getUnreadKey() + JSON.stringify([state.cursor, isPending, isVisible, hostPage.shared.visit]);
  if (writeKey === lastWriteKey) return;
  lastWriteKey = writeKey;
  const lastMessageAt = Date.parse($$(".message time").at(-1)?.dateTime);
  updateSharedState({ [getUnreadKey()]: { ...state, until: lastMessageAt + UNREAD_POLL_PERIOD_MS || 0 } });
}

// The user may navigate away before the server responds, or even before it receives the question.
function markAnswerPending({ detail: { form } }) {
  if (!form.matches("#ask, #suggestions, .again, .approval form")) return;
  lastWriteKey = null;
  updateSharedState({ [getUnreadKey()]: { ...hostPage.shared[getUnreadKey()], expected: true, sentAt: Date.now() } });
}

on("chat:changed", updateUnreadState);
on("visibilitychange", updateUnreadState);
on("chat:sending", markAnswerPending);
