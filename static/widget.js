// The loader that a host page includes. It renders the launcher, stores the frame's state, and tracks
// the signed-in customer. The rest is in widget-panel.js, which it imports on demand.
// widget.py wraps this file in a function of `accent`, `textColor`, `language` and `texts`.
const options = document.currentScript.dataset;
const chatUrl = new URL(".", document.currentScript.src);
const key = "SupportChat " + chatUrl; // The storage key, and the type of the event below.
const root = document.documentElement;

// Client-side navigation, as with Turbo, runs this script again. Delegate to the first instance.
if (window.SupportChat?.identify) return dispatchEvent(new CustomEvent(key, { detail: options }));

// Use import(), because the host's Content-Security-Policy may forbid fetch().
const loadModule = (path) => import(chatUrl + "widget/" + path);

// ---- Storage. A cross-site frame may have no storage access, so the host page stores its state.

// The in-memory fallback for a storage area that is blocked or full.
let fallback = {};

function getState(area) {
  try {
    return fallback[area] ?? JSON.parse(window[area][key]);
  } catch {
    return {};
  }
}

function setState(area, state) {
  try {
    fallback[area] = state;
    window[area][key] = JSON.stringify(state);
    fallback[area] = null;
  } catch {}
}

// Shared by all tabs: the customer's id, the guest token, and the unread state of each.
// `visit` identifies one user's session. It changes when a customer signs out or is replaced.
const getSharedState = () => getState("localStorage");
const setSharedState = (state) => setState("localStorage", { visit: Math.random(), ...getSharedState(), ...state });
const resetSharedState = () => setState("localStorage", { visit: Math.random() });

// Per tab: whether the panel is `open`, and the frame's `memory`, which includes the draft.
const getTabState = () => getState("sessionStorage");
const setTabState = (state) => setState("sessionStorage", { ...getTabState(), ...state });

// ---- Identity.

let identity, customer, lastSubject, isPopState;
let isRestored = performance.getEntriesByType("navigation")[0]?.type === "back_forward";

function identify(jwt) {
  let subject;
  try {
    subject = "" + JSON.parse(atob(jwt.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).sub;
  } catch {}
  // A page restored from the history may identify a customer who has since signed out, however late it
  // calls this. Its `jwt` is known to be fresh only if the page identified another subject before.
  const isStale = isPopState || (isRestored && subject === (lastSubject ?? subject));
  lastSubject = subject ?? lastSubject;
  if (subject !== getSharedState().customer) {
    if (subject && isStale) subject = jwt = undefined;
    else {
      if (getSharedState().customer) resetSharedState();
      setSharedState({ customer: subject });
    }
  }
  identity = jwt;
  customer = subject;
  refresh();
}

// An empty `data-identity` signs the customer out. So does a missing one, if the customer came from it.
function identifyFromTag(jwt) {
  if (jwt != null || getSharedState().isFromTag) identify(jwt);
  if (jwt && customer) setSharedState({ isFromTag: true });
}

// ---- Rendering. All styles are inline and set through the CSSOM, so that the host's rules cannot
// override them and its Content-Security-Policy cannot block them.

const setStyle = (element, css) => (element.style.cssText = css);
const appendElement = (element, tag) => element.appendChild(document.createElement(tag));
const host = document.createElement("support-chat");
const layer = appendElement(host.attachShadow({ mode: "open" }), "div");
const launcher = appendElement(layer, "button");
const icon = appendElement(launcher, "div");
const badge = appendElement(launcher, "div");
const errorElement = appendElement(layer, "div");
const tools = {};
let panel, panelPromise, hasError, inline, lang, lastScale;
let errorCount = 0; // Browsers cache a failed import by URL, so this goes into the URL of each retry.

const isOpen = () => !!(inline || getTabState().open);
const getUnreadState = () => getSharedState()[customer ? "news" : "guestNews"];

// Runs on load and after each client-side navigation. `dataset` is that of the script tag.
function mount(dataset) {
  const lastLang = lang;
  lang = dataset.lang || root.lang;
  inline = dataset.inline && document.querySelector(dataset.inline);
  if (lang !== lastLang || inline || host.parentNode !== root) {
    resetPanel();
    // Outside <body>, which client-side navigation replaces.
    (inline || root).append(host);
  }
  // The top layer is above any z-index, and is unaffected by an ancestor's transform or opacity.
  if (layer.showPopover) {
    layer.popover = inline ? null : "manual";
    inline || layer.showPopover();
  }
  if (lang && lang.split("-")[0] !== language) {
    loadModule(`texts.js?lang=${lang}`).then((module) => {
      ({ language, texts } = module);
      render();
    });
  }
  refresh();
}

function render() {
  if (!host.parentNode) return;
  const open = isOpen();
  // The customer signed out in another tab.
  if (customer && customer !== getSharedState().customer) identity = customer = undefined;
  if (getTabState().memory && getTabState().visit !== getSharedState().visit) setTabState({ memory: null });
  // A closed panel also loads: to stream a pending answer, and once when a customer signs in.
  if (open || (!document.hidden && (getUnreadState()?.expected || (customer && (getSharedState().token || !getUnreadState()))))) loadPanel();

  launcher.ariaLabel = texts.open_chat;
  launcher.ariaExpanded = open;
  launcher.title = getUnreadState()?.unread && !open ? texts.unread : "";
  errorElement.textContent = hasError && open ? texts.chat_down : "";
  panel?.update({ identity, customer, open, inline: !!inline, lang });
  updateLayout();
}

// `layer` covers the visual viewport, which is smaller than the layout viewport when the virtual
// keyboard is open or the page is wider than the screen.
function updateLayout() {
  const { width, height, scale, pageLeft, offsetTop } = visualViewport;
  const open = isOpen();
  const bottom = parseInt(options.bottom ?? 20) || 0;
  const cornerCss = `position:absolute;${options.side === "left" ? "left" : "right"}:20px;border:0;pointer-events:auto;box-shadow:0 0 0 1px #8884,0 4px 24px #0004;`;
  lastScale = scale;

  setStyle(host, `all:initial;display:${inline ? "block;height:600px;min-height:100%;max-height:100%" : "contents"};`.replaceAll(";", "!important;"));
  setStyle(layer, inline ? "height:100%" : `all:initial;position:fixed;z-index:2147483647;pointer-events:none;zoom:${1 / getComputedStyle(root).zoom};transform-origin:0 0;scale:${1 / scale};left:0;width:${width * scale}px;` +
    (open || innerWidth > width + 30 ? `top:${offsetTop}px;height:${height * scale}px` : "top:0;bottom:0"));
  // Measured, because on a wide right-to-left page Chrome positions fixed elements off screen.
  layer.style.left = `${pageLeft - scrollX - layer.getBoundingClientRect().x}px`;
  setStyle(launcher, `${cornerCss}bottom:${bottom}px;z-index:1;width:56px;height:56px;border-radius:50%;background:${accent};cursor:pointer;outline-offset:3px`);
  setStyle(icon, "position:absolute;" + (open
    ? `inset:17px 22px 27px;box-shadow:3px 3px ${textColor};rotate:45deg`
    : `inset:17px 16px;background:${textColor};border-radius:12px 12px 12px 2px`));
  setStyle(badge, launcher.title && "position:absolute;top:0;right:0;padding:6px;border:2px solid #fff;border-radius:50%;background:#e22");
  setStyle(errorElement, errorElement.textContent && (inline ? "" : `${cornerCss}bottom:${bottom + 68}px;max-width:240px;`) + "padding:16px;border-radius:16px;background:#fff;color:#222;font:16px/1.4 system-ui");
  // The launcher stays visible until the frame is ready and has its own close button.
  launcher.hidden = panel?.updateLayout(cornerCss, bottom) || inline || (options.launcher === "none" && !open);
}

function setOpen(open) {
  // Retry a failed load the next time that the panel opens.
  if (hasError) resetPanel();
  setTabState({ open });
  render();
  if (open) panelPromise?.then(() => panel?.focus());
  else launcher.focus({ preventScroll: true });
}

function loadPanel() {
  panelPromise ??= loadModule(`panel.js?lang=${lang}&${errorCount}`).then(
    ({ createPanel }) => {
      panel ??= createPanel({ chatUrl, options, layer, tools, getSharedState, setSharedState, getTabState, setTabState, render, setOpen, handleError });
      render();
    },
    () => handleError("The chat is down: " + chatUrl),
  );
}

function handleError(error) {
  console.error("SupportChat: " + error);
  hasError = true;
  errorCount++;
  panel?.destroy();
  panel = null;
  render();
}

function resetPanel() {
  panel?.destroy();
  panel = panelPromise = hasError = null;
}

// Render, then check a recent conversation for changes with one small request: staff may reply any time.
function refresh() {
  render();
  if (!host.parentNode || panelPromise || getUnreadState()?.unread || document.hidden || !(getUnreadState()?.until > Date.now())) return;
  loadModule(`news.js?seen=${getUnreadState().cursor}&${Date.now()}`).then((module) => module.hasUpdates && loadPanel());
}

// ---- Initialization.

errorElement.role = "alert";
errorElement.dir = "auto";
launcher.onclick = () => (isOpen() && panel ? panel.close() : setOpen(!isOpen()));
// Do not compensate for a pinch zoom while the panel is open, so that the zoom magnifies the panel.
const handleViewport = () => (isOpen() && visualViewport.scale > lastScale) || updateLayout();
visualViewport.addEventListener("resize", handleViewport);
visualViewport.addEventListener("scroll", handleViewport);
addEventListener("storage", render);
addEventListener("visibilitychange", refresh);

// A page from the back/forward cache has missed every event since it was frozen.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  isRestored = true;
  fallback = {};
  resetPanel();
  refresh();
});

// A client-side router restores its own cached pages on popstate.
addEventListener("popstate", () => (isPopState = true));
addEventListener("click", () => (isPopState = false), true);
addEventListener("keydown", () => (isPopState = false), true);
addEventListener(key, ({ detail }) => {
  identifyFromTag(detail.identity);
  mount(detail);
});

window.SupportChat = {
  open: () => setOpen(true),
  close: () => setOpen(false),
  identify,
  signOut() {
    resetSharedState();
    identify();
  },
  tool(name, tool) {
    tools[name] = tool;
    render();
  },
};
identifyFromTag(options.identity);
function init() {
  mount(options);
  // Remount if a script changes the page's `lang`, or re-renders the document and removes `host`.
  let lastLang = root.lang;
  new MutationObserver(() => (lastLang !== (lastLang = root.lang) || !host.isConnected) && mount(options))
    .observe(root, { childList: true, attributeFilter: ["lang"] });
}
document.readyState === "loading" ? addEventListener("DOMContentLoaded", init) : init();
dispatchEvent(new Event("SupportChat:ready"));
