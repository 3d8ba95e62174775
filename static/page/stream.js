// Keeps the page in sync with the server. The response to a form, or to fetchUpdates(), is an SSE
// stream of HTML patches from the page's cursor, which stays open while isLive() is true. htmx's SSE
// extension reads the stream and applies the patches.
import { $, $$, emit, getCursor, isLive, isRunning, on, root } from "./dom.js";
import { tabState } from "./state.js";
import { tryAppendText } from "./append-text.js";
import { buildUrl, sendRequest } from "./requests.js";
import { broadcastStream, isPreempted, resetPriority } from "./tabs.js";

const STALL_TIMEOUT_MS = 10000; // The server pings every 4 s.
const MAX_STALE_RETRIES = 5; // For a worker that lags the page. With backoff, a few seconds in total.
let stream; // The open stream, if any.
let generation = 0; // Incremented whenever an in-flight response becomes stale.
let isStale = false; // The conversation may have changes that the page has not received.
let isFetching = false;
let failureCount = 0;
let pollCount = 0;
let pollTimer;

export const isStreaming = () => !!stream;

export async function swapHtml(html) {
  await htmx.swap({ text: html, sourceElement: root, target: root, swap: "none" });
}

// Call sendRequest(), and apply the response if it is a stream. The caller renders any other response.
export async function sendAndStream(url, body, options) {
  const requestGeneration = generation;
  const response = await sendRequest(url, body, options);
  if (!response?.stream) return response;
  if (requestGeneration === generation) await readStream(response);
  else {
    response.abort();
    fetchUpdates();
  }
  return response;
}

export async function fetchUpdates() {
  isStale = true;
  if (isFetching || document.hidden || !getCursor()) return;
  [isFetching, isStale] = [true, false];
  const url = buildUrl("news");
  if (isPreempted()) url.searchParams.set("once", "1");
  const response = await sendAndStream(url, null, { retryDelays: [] });
  isFetching = false;
  if ([401, 404].includes(response?.status)) return emit("unauthorized");
  if (!response?.ok) recordFailure();
  schedulePoll();
}

export function closeStream() {
  const previous = stream;
  stream = null;
  generation++;
  previous?.element.remove();
  previous?.abort();
  previous?.resolve();
}

// Resolve when the first update has been applied, or when the stream ends without one.
function readStream(response) {
  closeStream();
  const element = root.appendChild(Object.assign(document.createElement("i"), { id: "stream", hidden: true }));
  return new Promise((resolve) => {
    stream = { element, abort: response.abort, resolve, lastMessageAt: Date.now() };
    htmx.ajax("GET", response.stream.url, { source: element, swap: "none", fetch: () => response.stream });
    schedulePoll();
  });
}

function recordFailure() {
  isStale = true;
  failureCount++;
  $("#reconnecting").hidden = !isLive();
}

// htmx neither retries a failed connection nor detects a stalled one, so both are scheduled here.
function schedulePoll() {
  clearTimeout(pollTimer);
  const setTimer = (ms, callback) => (pollTimer = setTimeout(callback, ms));
  if (document.hidden || isFetching) return;
  if (isStale) setTimer(failureCount && Math.min(100 * 2 ** failureCount, isLive() ? 3000 : 15000), fetchUpdates);
  else if (stream) setTimer(1000, checkForStall);
  else if (isLive()) setTimer(isPreempted() ? 1000 : 0, fetchUpdates);
  // Another device, a timeout or a slow tool may resolve a pending call while no stream is open.
  else if (hasPendingCall()) setTimer(Math.min(500 + 250 * pollCount++, 5000), fetchUpdates);
  // Staff may take over without an escalation, most likely in the first ten minutes (300 polls).
  else if ($("#escalation-status[data-staffed]") && $(".message")) setTimer(pollCount++ < 300 ? 2000 : 20000, fetchUpdates);
}

function hasPendingCall() {
  const isBeforeDeadline = (call) => Date.now() / 1000 < call.dataset.unknownUntil;
  return $("#messages [data-awaited]") || $$("[data-unknown-until]").some(isBeforeDeadline);
}

function reconnectStream() {
  closeStream();
  recordFailure();
  schedulePoll();
}

function checkForStall() {
  if (stream && Date.now() - stream.lastMessageAt > STALL_TIMEOUT_MS) reconnectStream();
  else schedulePoll();
}

// True if `patches` would shorten the running answer. A worker that does not run the answer has only
// the stored text, which briefly lags the text that this page has received.
function isStaleSnapshot(patches) {
  const getAnswer = (parent) => $(".message:has([data-running])", parent);
  const getText = (answer) => $$(".prose", answer).map((part) => part.textContent).join("");
  const current = getAnswer(document);
  const next = current && getAnswer(new DOMParser().parseFromString(patches, "text/html"));
  return next && next.id === current.id && next.dataset.attempt === current.dataset.attempt && getText(next).length < getText(current).length;
}

// Return whether htmx should apply `message`.
function handleMessage(source, { message }) {
  if (source !== stream?.element) return true;
  stream.lastMessageAt = Date.now();
  // An event with a new id contains whole messages, and its id becomes the page's cursor.
  if (message.id === (stream.cursor ?? "")) return !tryAppendText(message.data);
  if (!stream.cursor && failureCount < MAX_STALE_RETRIES && isStaleSnapshot(message.data)) {
    reconnectStream();
    return false;
  }
  generation++;
  return true;
}
// This runs for every SSE message, and an extension hook is cheaper than an event listener.
htmx.registerExtension("chat", { htmx_sse_before_message: handleMessage });

on("htmx:sse:after:message", ({ target, detail: { message } }) => {
  if (target !== stream?.element) return;
  if (message.event === "done") stream.isDone = true;
  if (message.id === (stream.cursor ?? "")) return;
  const isFirst = !stream.cursor;
  if (message.id !== getCursor()) pollCount = 0;
  $("#chat").dataset.seen = stream.cursor = message.id;
  failureCount = 0;
  $("#reconnecting").hidden = true;
  stream.resolve();
  emit("changed");
  if (!isLive()) resetPriority();
  else if (document.hidden) closeStream(); // A hidden tab must not hold a connection.
  else if (isFirst && !isPreempted()) broadcastStream(tabState.askedHere);
});

on("htmx:sse:close", ({ target }) => {
  if (target !== stream?.element) return;
  if (stream.isDone) failureCount = 0;
  else recordFailure();
  stream.resolve();
  target.remove();
  stream = null;
  schedulePoll();
});

on("chat:changed", () => {
  for (const answer of $$("article[aria-busy=true]")) {
    answer.setAttribute("aria-busy", !!$("[data-running]", answer));
  }
  $("#ask")?.toggleAttribute("data-busy", isRunning() || !!$("[data-call]"));
  schedulePoll();
});

on("chat:remote-change", fetchUpdates);
on("chat:preempted", () => {
  closeStream();
  schedulePoll();
});

function resumeStream() {
  resetPriority();
  if (!stream) fetchUpdates();
}
on("visibilitychange", () => (document.hidden ? closeStream() : resumeStream()));
addEventListener("focus", resumeStream);
addEventListener("offline", () => ($("#reconnecting").hidden = !isLive()));
addEventListener("online", () => (isLive() || isStale) && fetchUpdates());
