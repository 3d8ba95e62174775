// The frame's end of the postMessage protocol with the host page. widget-panel.js is the other end.
import { $, isComposing, on, restoreFocus, root, settings, showError } from "./dom.js";
import { hostPage, isCurrentState, postToHost, replaceTabState } from "./state.js";
import { sendReadReceipt } from "./escalation.js";
import { fetchUpdates, isStreaming } from "./stream.js";
import { applyTheme } from "./theme.js";
import { toolHandlers } from "./client-tools.js";
import { updateUnreadState } from "./unread.js";
import { restartSession, visitor } from "./auth.js";

function handleHostMessage({ source, origin, data }) {
  if (!data || source !== parent || ![location.origin, ...settings.origins.split(" ")].includes(origin)) return;
  if (data.focus) restoreFocus();
  if (!data.state || !isCurrentState(data)) return;
  const previous = { ...hostPage };
  Object.assign(hostPage, data.state, { origin });
  for (const name of hostPage.tools) toolHandlers.set(name, (input) => callHostTool(name, input));
  root.toggleAttribute("data-inline", hostPage.inline);
  applyTheme();
  if (!previous.origin) postToHost({ ready: true });
  if (!previous.origin || hasVisitorChanged(previous)) {
    replaceTabState(hostPage.memory);
    Object.assign(visitor, { identity: hostPage.identity, guestToken: hostPage.shared.token, hasExpired: false });
    restartSession();
  } else if (hostPage.open && !previous.open && !isStreaming()) fetchUpdates();
  updateUnreadState();
  sendReadReceipt();
}

function hasVisitorChanged(previous) {
  const { visit, token } = hostPage.shared;
  const hasGuestChanged = !visitor.identity && (token ?? null) !== (visitor.guestToken ?? null);
  const hasVisitChanged = previous.shared.visit && visit !== previous.shared.visit;
  return (hostPage.identity || null) !== (previous.identity || null) || hasVisitChanged || hasGuestChanged || hostPage.hasMoved !== previous.hasMoved;
}

function callHostTool(tool, input) {
  const { port1, port2 } = new MessageChannel();
  postToHost({ tool, input }, [port2]);
  return new Promise((resolve, reject) => {
    port1.onmessage = ({ data }) => ("error" in data ? reject(data.error) : resolve(JSON.parse(data.json ?? "null")));
  });
}

addEventListener("message", handleHostMessage);
parent.postMessage({ started: true }, "*");
setTimeout(() => hostPage.origin || showError(settings.down), 3000); // The handshake timed out.
on("keydown", (event) => {
  if (event.key === "Escape" && !isComposing(event) && !$("dialog[open]")) postToHost({ close: true });
});
on("click", (event) => event.target.id === "close" && postToHost({ close: true }));
