// Notifies other tabs of changes to the conversation, and limits how many tabs hold a stream.
// Over HTTP/1.1, six open streams would block every other request to the origin.
import { emit } from "./dom.js";

const MAX_STREAMS = 2;
let channel;
let priority = Infinity;
const senderId = Math.random();
const higherPriorityTabs = new Set(); // A set, because a tab broadcasts again for each question.

try {
  channel = new BroadcastChannel("chatapp");
  channel.onmessage = ({ data }) => {
    if (data.changed) emit("remote-change");
    if (data.rank > priority && !isPreempted() && higherPriorityTabs.add(data.tab).size === MAX_STREAMS) emit("preempted");
  };
} catch {} // This throws if storage is blocked. The tab then fetches updates when it becomes visible.

export const broadcastChange = () => channel?.postMessage({ changed: true });

// The tab that sent the question has the highest priority, and then the tab that connected last.
export function broadcastStream(isSender) {
  priority = Date.now() + Math.random() + (isSender ? 1e9 : 0);
  channel?.postMessage({ rank: priority, tab: senderId });
}

// A preempted tab polls once a second instead of holding a stream.
export const isPreempted = () => higherPriorityTabs.size >= MAX_STREAMS;

export function resetPriority() {
  priority = Infinity;
  higherPriorityTabs.clear();
}
