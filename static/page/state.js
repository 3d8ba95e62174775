// State that persists across navigations. A cross-site frame may have no storage access, so in the
// widget the host page stores it.
import { settings } from "./dom.js";

export const isFramed = "origins" in settings;
// The host page's origin and last posted state. update() in widget-panel.js defines the fields.
export const hostPage = { origin: null, page: null, shared: {} };

let sequenceNumber = 0;

export function postToHost(message, ports) {
  if (!hostPage.origin) return;
  parent.postMessage({ ...message, number: ++sequenceNumber, visit: hostPage.shared.visit }, hostPage.origin, ports);
}

// The host page responds to each message with its state, and echoes the last sequence number that it
// received as `heard`. A state that predates the last message is stale.
export const isCurrentState = ({ heard }) => heard === sequenceNumber;

// Update the state that all tabs of the host site share.
export function updateSharedState(changes) {
  hostPage.shared = { ...hostPage.shared, ...changes };
  postToHost({ shared: changes });
}

export const tabState = {};

export function replaceTabState(values) {
  Object.keys(tabState).forEach((key) => delete tabState[key]);
  Object.assign(tabState, values);
}

export function updateTabState(changes) {
  Object.assign(tabState, changes);
  if (isFramed) return postToHost({ memory: tabState });
  try {
    sessionStorage.chatapp = JSON.stringify(tabState);
  } catch {}
}

try {
  if (!isFramed) replaceTabState(JSON.parse(sessionStorage.chatapp));
} catch {}
