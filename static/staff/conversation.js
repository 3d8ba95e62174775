// The entry point of the staff's conversation page. It reuses the customer page's modules.
import { $, emit, getCursor, on, restoreFocus } from "../page/dom.js";
import { buildUrl, sendRequest } from "../page/requests.js";
import { fetchUpdates } from "../page/stream.js";
import "../page/forms.js";
import "../page/live-region.js";
import "../page/scroll.js";
import "../page/composer.js";
import "../page/clipboard.js";

const RENEW_INTERVAL_MS = 10000;
// An idle page stops renewing its assignment, and sooner if the customer is waiting for a reply.
const IDLE_TIMEOUT_MS = { needsReply: 4 * 60000, default: 15 * 60000 };
let lastInputAt = Date.now();
let hasUnread = false;
let wasAssigned = !!$("#escalation-status[data-mine]");

async function renewAssignment() {
  const needsReply = hasUnread || $(".message:last-child.asked");
  const isIdle = Date.now() - lastInputAt > (needsReply ? IDLE_TIMEOUT_MS.needsReply : IDLE_TIMEOUT_MS.default);
  if (!$("#escalation-status[data-mine]") || isIdle) return;
  const response = await sendRequest(buildUrl("keep"), new URLSearchParams(), { retryDelays: [] });
  // A hidden tab has no stream, so it detects new messages by the version in the response body.
  if (document.hidden && response?.ok && +response.html > +getCursor().split(".")[2]) setUnread(true);
}

function setUnread(value) {
  hasUnread = value;
  // The marker follows the waiting count that polling.js puts in the title.
  document.title = document.title.replace(/^(\(\d+\) )?(● )?/, value ? "$1● " : "$1");
}

setInterval(renewAssignment, RENEW_INTERVAL_MS);
for (const type of ["pointerdown", "pointermove", "keydown"]) on(type, () => (lastInputAt = Date.now()));
on("visibilitychange", () => document.hidden || setUnread(false));
on("chat:unauthorized", () => location.reload()); // The conversation was deleted.
addEventListener("pageshow", (event) => event.persisted && fetchUpdates());

on("chat:changed", () => {
  const isAssigned = !!$("#escalation-status[data-mine]");
  if (isAssigned && !wasAssigned) restoreFocus();
  wasAssigned = isAssigned;
});

// On a narrow screen, the expanded details would leave no space for the messages.
if (matchMedia("(max-width: 860px)").matches) $(".about").open = false;

emit("changed");
renewAssignment();
