// Every staff page polls for the number of waiting customers, which is also the presence heartbeat.
// A visible inbox gets its list in the same response, if the list's ETag has changed.
const POLL_INTERVAL_MS = 2500;
const POLL_TIMEOUT_MS = 10_000;
const inboxList = document.getElementById("inbox");
let listEtag = "";
let pollTimer;

async function pollInbox() {
  clearTimeout(pollTimer);
  const isConnected = await fetchInbox().catch(() => false);
  document.getElementById("offline").hidden = isConnected;
  clearTimeout(pollTimer);
  pollTimer = setTimeout(pollInbox, POLL_INTERVAL_MS);
}

// Fetch and render the waiting count and the list. Resolve with whether the chat server responded.
async function fetchInbox() {
  const path = inboxList && !document.hidden ? `list${location.search}` : "waiting";
  const response = await fetch(document.body.dataset.home + path, {
    headers: { "If-None-Match": listEtag },
    redirect: "manual", // The host app may redirect a signed-out user to its login page.
    signal: AbortSignal.timeout(POLL_TIMEOUT_MS),
  });
  if ([401, 403, 404].includes(response.status) || response.type === "opaqueredirect") {
    location.replace(document.body.dataset.home); // Customers' conversations must not stay on screen.
    return true;
  }
  if (!response.headers.has("Chat-Waiting")) return false;
  renderWaitingCount(Number(response.headers.get("Chat-Waiting")));
  if (response.status === 200) {
    renderList(await response.text());
    listEtag = response.headers.get("ETag");
  }
  return true;
}

function renderWaitingCount(count) {
  document.title = document.title.replace(/^(\(\d+\) )?/, count ? `(${count}) ` : "");
  Object.assign(document.getElementById("waiting"), { textContent: count, hidden: !count });
}

// Morphing preserves unchanged rows, and with them the focus and any click in progress.
function renderList(html) {
  htmx.swap({ text: html, target: inboxList, swap: "innerMorph", sourceElement: inboxList });
}

pollInbox();
document.addEventListener("visibilitychange", () => document.hidden || pollInbox());
