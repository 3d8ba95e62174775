// The chat panel on a host page: its iframe, the postMessage protocol, and the Back button.
// widget.js imports this on demand. widget.py prepends declarations of `name` and `origins`.
const LOAD_TIMEOUT_MS = 12000;
const MAX_FULLSCREEN_PX = 520;

export function createPanel({ chatUrl, options, layer, tools, getSharedState, setSharedState, getTabState, setTabState, render, setOpen, handleError }) {
  const frame = document.createElement("iframe");
  const controller = new AbortController();
  const addListener = (type, listener) => addEventListener(type, listener, { capture: true, signal: controller.signal });
  let state; // The last argument of update().
  let isListening = false; // The frame's script has started.
  let previousFocus; // Regains the focus on close if there is no launcher.
  let sequenceNumber = 0; // Of the frame's last message.
  let isReady = false; // The frame has received the state and applied its theme.

  const postToFrame = (message) => isListening && frame.contentWindow.postMessage(message, chatUrl.origin);
  const isFullscreen = () => !state.inline && Math.min(layer.offsetWidth, layer.offsetHeight) <= MAX_FULLSCREEN_PX;

  // ---- The iframe.

  function loadFrame() {
    frame.src = `${chatUrl}frame${state.lang ? `?lang=${encodeURIComponent(state.lang)}` : ""}`;
    frame.title = name;
    frame.allow = "clipboard-write";
    // An iframe has no error event, so a failure is detected by a timeout on its first message.
    frame.onload = () => setTimeout(() => isListening || handleLoadTimeout(), 1000);
    setTimeout(handleLoadTimeout, LOAD_TIMEOUT_MS);
    layer.append(frame);
  }

  function handleLoadTimeout() {
    if (isReady || controller.signal.aborted) return;
    if (![chatUrl.origin, ...origins].includes(location.origin)) handleError(`${location.origin} is not in CHAT_ALLOWED_ORIGINS.`);
    else handleError(`${frame.src} did not load. The chat is down, or this page's frame-src blocks it.`);
  }

  function destroy() {
    controller.abort();
    frame.remove();
  }

  // Position the frame `bottom` pixels above the viewport's edge. Return whether to hide the launcher.
  function updateLayout(cornerCss, bottom) {
    if (!state) return false;
    const replacesLauncher = options.launcher === "none" || isFullscreen();
    const offset = bottom + (replacesLauncher ? 0 : 68);
    let css = `${cornerCss}bottom:${offset}px;width:400px;height:min(700px,100% - ${offset + 20}px);border-radius:16px`;
    if (isFullscreen()) css = "width:100%;height:100%;border:0;pointer-events:auto";
    if (state.inline) css = "width:100%;height:100%;box-sizing:border-box;border:1px solid #8884;border-radius:8px";
    frame.style.cssText = `display:${state.open ? "block" : "none"};${isReady ? "" : "background:#888;opacity:.15;"}${css}`;
    if (state.open && isReady && isFullscreen()) pushHistoryEntry();
    return state.open && isReady && replacesLauncher;
  }

  // ---- The postMessage protocol. page/host-messages.js is the other end.

  // Post the full state. The frame compares it with the previous one.
  function update(nextState) {
    if (state?.open && !nextState.open && options.launcher === "none") previousFocus?.focus({ preventScroll: true });
    state = nextState;
    if (!frame.src) loadFrame();
    const [bodyStyle, rootStyle] = [document.body, document.documentElement].map((element) => getComputedStyle(element));
    const shared = getSharedState();
    postToFrame({
      heard: sequenceNumber,
      state: {
        ...state,
        shared,
        // The guest signed in on another page after this one loaded, so this one has no JWT for them.
        hasMoved: !state.customer && !!shared.customer && shared.transferredAt > performance.timeOrigin,
        memory: getTabState().memory,
        tools: Object.keys(tools),
        page: { url: location.origin + location.pathname, title: document.title },
        theme: options.theme,
        colours: { root: rootStyle.backgroundColor, body: bodyStyle.backgroundColor, text: bodyStyle.color },
      },
    });
  }

  const hasFocus = () => [layer, frame].includes(layer.getRootNode().activeElement);

  // `layer` holds the focus until the frame is ready. In Chrome, focusing a frame that is still loading
  // can leave the textarea with a caret but no key events.
  function focus() {
    if (!hasFocus()) previousFocus = document.activeElement;
    layer.tabIndex = -1;
    (isReady ? frame : layer).focus({ preventScroll: !state.inline });
    postToFrame({ focus: isReady });
  }

  addListener("message", ({ source, origin, data, ports: [port] }) => {
    if (origin !== chatUrl.origin || source !== frame.contentWindow) return;
    isListening = true;
    sequenceNumber = data.number ?? sequenceNumber;
    isReady ||= !!data.ready;
    // Discard state updates from a visit that has ended.
    if (!data.visit || data.visit === getSharedState().visit) {
      if (data.shared) setSharedState(data.shared);
      if (data.memory) setTabState({ memory: data.memory, visit: getSharedState().visit });
    }
    render();
    if (data.ready && hasFocus()) focus();
    if (data.close) close();
    if (data.go?.startsWith(`${location.origin}/`)) navigateTo(data.go);
    if (port) runTool(data, port);
  });

  // The focus is moving into the frame. Post the state, since a script may have changed the URL or theme.
  addListener("blur", (event) => event.target === window && render());

  async function runTool({ tool, input }, port) {
    try {
      port.postMessage({ json: JSON.stringify(await tools[tool](input)) });
    } catch (error) {
      port.postMessage({ error: `${error}` });
    }
  }

  // ---- The Back button. A fullscreen panel has its own history entry.

  const getEntryUrl = () => history.state?.SupportChat;
  let entryUrl = getEntryUrl(); // The page's URL while the panel's entry is current, else undefined.

  function pushHistoryEntry() {
    if (!getEntryUrl()) history.pushState({ ...history.state, SupportChat: location.href }, "");
    entryUrl = getEntryUrl();
  }

  // SupportChat.close() bypasses this, because history.back() would cancel a navigation that follows it.
  function close() {
    if (state.inline) return;
    if (state.open && getEntryUrl()) history.back();
    setOpen(false);
  }

  function navigateTo(url) {
    // A fullscreen panel would cover the destination page.
    if (isFullscreen()) setOpen(false);
    entryUrl = undefined;
    if (getEntryUrl()) location.replace(url);
    else location.assign(url);
  }

  addListener("popstate", (event) => {
    const hasLeftEntry = entryUrl === location.href && !getEntryUrl();
    entryUrl = getEntryUrl();
    if (!hasLeftEntry) return;
    // Hide the event from the host's router. In Chrome the router still gets it, with an unchanged URL.
    event.stopImmediatePropagation();
    setOpen(false);
  });

  return { update, updateLayout, focus, close, destroy };
}
