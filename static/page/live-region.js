// Announces the assistant's status, and then its finished answer, once each in the ARIA live region.
import { $, $$, isRunning, on } from "./dom.js";

let announcedKeys = new Set();
let announcedList;
let liveRegionTimer;

export function clearLiveRegion() {
  $("#live").replaceChildren();
}

function announceText(text) {
  $("#live").textContent = text;
  clearTimeout(liveRegionTimer);
  // Otherwise a screen reader that traverses the page would read the answer twice.
  liveRegionTimer = setTimeout(clearLiveRegion, 20000);
}

function announceStatus() {
  const status = $$("#messages [data-say]").at(-1)?.textContent;
  if (status && status !== $("#live").textContent) announceText(status);
}

// Return the parts that are not in `announcedKeys`, and record them there. An answer that paused for
// an approval has already been announced in part.
function collectNewParts() {
  const messages = $$(".message").slice(-3);
  const parts = messages.flatMap((message) => $$(".parts > *, .ending, .staff, .note", message));
  const getKey = (part) => {
    const message = part.closest(".message");
    return [message.id, message.dataset.attempt, part.id, part.textContent].join();
  };
  const newParts = parts.filter((part) => !announcedKeys.has(getKey(part)));
  announcedKeys = new Set(parts.map(getKey));
  return newParts;
}

on("htmx:sse:after:message", ({ detail }) => detail.message.data.includes("data-say") && announceStatus());

on("chat:changed", () => {
  // The messages that a conversation has on its first render are not announced.
  const isNewList = announcedList !== $("#messages");
  announcedList = $("#messages");
  const isBusy = isRunning() || $("[data-call]");
  if (isNewList) {
    clearLiveRegion();
    collectNewParts();
  }
  if (isBusy) return announceStatus();
  const parts = collectNewParts();
  if (parts.length) announceText(parts.map((part) => part.innerText.trim()).join("\n"));
});
