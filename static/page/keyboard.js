// On iOS, the virtual keyboard overlays and scrolls the page without resizing the layout viewport.
// Fit the chat to the visual viewport while it is open. In the widget, the loader does this.
import { root } from "./dom.js";

function fitToVisualViewport() {
  const { height, offsetTop, scale } = visualViewport;
  const isKeyboardOpen = scale < 1.01 && height < document.documentElement.clientHeight - 100;
  const isTyping = isKeyboardOpen && root.contains(document.activeElement);
  root.style.cssText = isTyping ? `position:fixed;z-index:1;inset:${offsetTop}px 0 auto;height:${height}px` : "";
}

visualViewport.addEventListener("resize", fitToVisualViewport);
visualViewport.addEventListener("scroll", fitToVisualViewport);
