// Authenticates the widget's visitor with a bearer token, because a cross-site frame may have no cookies.
import { clearLiveRegion } from "./live-region.js";
import { $, $$, getCursor, on, restoreFocus, settings, showError, sleep } from "./dom.js";
import { hostPage, tabState, updateSharedState, updateTabState } from "./state.js";
import { buildUrl, session } from "./requests.js";
import { closeStream, sendAndStream, swapHtml } from "./stream.js";

export const visitor = { identity: null, guestToken: null, hasExpired: false };
export const isSignedIn = () => !!getCursor()?.startsWith("customer");
let expiryTimer;

// With `keepsDraft`, the composer stays visible but disabled.
function clearChat(keepsDraft) {
  closeStream();
  delete $("#chat").dataset.seen;
  $$("#messages > *, #panel > *, #chat > form, #person, #notice > *").forEach((element) => element.remove());
  if (keepsDraft) $$("#ask :is(textarea, input, button)").forEach((control) => (control.disabled = true));
  else $("#ask")?.remove();
  $("#reconnecting").hidden = true;
  clearLiveRegion();
}

const buildAuthHeaders = (token) => (token ? { Authorization: `Bearer ${token}` } : {});

function setGuestToken(token, otherChanges) {
  visitor.guestToken = token;
  updateSharedState({ token, guestNews: null, ...otherChanges });
}

// The guest token is sent with `body.identity`, so that the guest's conversation moves to the customer.
async function fetchToken(body) {
  const headers = buildAuthHeaders(body.identity && visitor.guestToken);
  const response = await fetch(buildUrl("api/visitors"), { method: "POST", body: JSON.stringify(body), headers });
  if (response.status >= 500 || response.status === 429) throw new Error(`POST api/visitors failed: HTTP ${response.status}`);
  return { ...(await response.json()), serverTime: Date.parse(response.headers.get("Date")) || Date.now() };
}

function handleExpiredIdentity() {
  Object.assign(visitor, { identity: null, hasExpired: true });
  updateTabState({ draft: tabState.draft && { ...tabState.draft, hasExpired: true } });
}

// Clear the stored `customer`. Otherwise a later valid sign-in would end the guest's visit.
function handleInvalidIdentity(error) {
  console.error(`SupportChat.identify: ${error.message}`);
  visitor.identity = null;
  if (hostPage.customer) updateSharedState({ customer: undefined, isFromTag: false });
}

// Use `serverTime`, because the device's clock may be wrong. Poll, because timers pause during sleep.
function scheduleSignOut({ token, serverTime }) {
  const { exp } = JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")));
  const expiresAt = Date.now() + exp * 1000 - serverTime;
  expiryTimer = setInterval(() => {
    if (Date.now() < expiresAt) return;
    handleExpiredIdentity();
    restartSession();
  }, 1000);
}

// Resolve with the visitor's Authorization header, or with undefined if `isCurrent()` becomes false.
async function fetchAuthHeaders(isCurrent) {
  const customer = visitor.identity ? await fetchToken({ identity: visitor.identity }) : {};
  if (!isCurrent()) return;
  if (customer.token) {
    scheduleSignOut(customer);
    return buildAuthHeaders(customer.token);
  }
  if (customer.error?.expired) handleExpiredIdentity();
  else if (customer.error) handleInvalidIdentity(customer.error);
  const guest = visitor.guestToken ? {} : await fetchToken({});
  if (!isCurrent()) return;
  if (guest.token) setGuestToken(guest.token);
  return buildAuthHeaders(visitor.guestToken);
}

// Clear the previous visitor's conversation at once, then authenticate and load the current visitor's.
export async function restartSession(canRenewGuestToken = true) {
  clearChat(hostPage.hasMoved);
  const sessionHeaders = (session.headers = {});
  const isCurrent = () => sessionHeaders === session.headers;
  clearInterval(expiryTimer);
  // A new guest's conversation would lack the history, and would later displace the customer's.
  if (hostPage.hasMoved) return showError(settings.moved);
  const headers = await fetchAuthHeaders(isCurrent).catch((error) => console.error(`SupportChat: ${error.message}`));
  const response = headers && Object.assign(sessionHeaders, headers) && (await sendAndStream(buildUrl("news")));
  if (!isCurrent()) return;
  if (response?.status === 401 && visitor.guestToken && canRenewGuestToken) {
    setGuestToken(null);
    return restartSession(false);
  }
  if (response?.status === 401) await swapHtml(response.html);
  else if (!getCursor()) {
    showError(settings.down);
    await sleep(3000);
    return isCurrent() && restartSession();
  }
  if (visitor.hasExpired) showError(settings.expired);
  // Discard the guest token, so that the next visitor cannot read the guest's messages after sign-out.
  if (isSignedIn() && visitor.guestToken) setGuestToken(null, { transferredAt: Date.now() });
  if (document.hasFocus()) restoreFocus();
}

on("chat:unauthorized", () => restartSession());
