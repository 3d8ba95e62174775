// Keeps the log pinned to the bottom until the user scrolls up.
import { $, on, restoreFocus } from "./dom.js";

let log;
let observedList;
let isPinned = true;
let lastScrollTop = 0;

const resizeObserver = new ResizeObserver(autoScroll);
on("htmx:sse:after:message", autoScroll);

// Call this after each patch. If only `resizeObserver` did, the scroll event would cost a second frame.
export function autoScroll() {
  // A user scroll in the current frame has not dispatched its event yet.
  if (isPinned && log.scrollTop < lastScrollTop - 2) handleScroll();
  if (isPinned) scrollToBottom();
}

function scrollToBottom() {
  log.scrollTop = log.scrollHeight;
  lastScrollTop = log.scrollTop;
}

function setPinned(value) {
  if (isPinned === value) return;
  isPinned = value;
  $("#jump").hidden = isPinned;
}

function handleScroll() {
  const { scrollTop } = log;
  if (scrollTop === lastScrollTop) return;
  const distance = log.scrollHeight - log.clientHeight - scrollTop;
  if (scrollTop < lastScrollTop) setPinned(distance < 2 || (isPinned && distance < 8));
  else if (distance < 40) setPinned(true);
  lastScrollTop = scrollTop;
}

function pinToBottom() {
  setPinned(true);
  scrollToBottom();
}

on("chat:changed", () => {
  if (observedList === $("#messages")) return;
  [log, observedList] = [$("#log"), $("#messages")];
  log.addEventListener("scroll", handleScroll, { passive: true });
  resizeObserver.disconnect();
  resizeObserver.observe(log);
  resizeObserver.observe(observedList);
  pinToBottom();
});

on("click", (event) => {
  if (event.target.id === "jump") {
    pinToBottom();
    restoreFocus();
  }
});
on("keydown", (event) => {
  if (event.key !== "End" || event.target.closest("textarea, input")) return;
  event.preventDefault(); // Native smooth scrolling would target a stale `scrollHeight`.
  pinToBottom();
});
on("chat:sent", ({ detail: { form, ok } }) => ok && form.method === "post" && !form.matches("#stop-answer") && pinToBottom());

// Preserve the visible position when earlier messages are prepended.
on("submit", (event) => {
  if (!event.target.matches("#earlier")) return;
  const message = $(".message");
  const offset = message.offsetTop - log.scrollTop;
  on("chat:sent", () => (log.scrollTop = message.offsetTop - offset), { once: true });
});
