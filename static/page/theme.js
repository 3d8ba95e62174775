// The widget's theme: the script tag's `data-theme`, or else one that matches the host page's colors.
import { hostPage } from "./state.js";

let themeCacheKey;

export function applyTheme() {
  const cacheKey = JSON.stringify([hostPage.theme, hostPage.colours]);
  if (cacheKey === themeCacheKey) return;
  themeCacheKey = cacheKey;
  const isExplicit = ["light", "dark", "auto"].includes(hostPage.theme);
  document.documentElement.dataset.theme = isExplicit ? hostPage.theme : detectTheme(hostPage.colours);
}

function detectTheme({ root, body, text }) {
  const background = blendColors(root, body);
  // Without an opaque background color, the page shows an image or the browser's default. Use `text`.
  const isDark = background.isOpaque ? background.isDark : !blendColors(text).isDark;
  return isDark ? "dark" : "light";
}

// A canvas parses every CSS color syntax, and composites each of `colors` over the previous ones.
function blendColors(...colors) {
  const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  for (const color of colors) {
    context.fillStyle = color;
    context.fillRect(0, 0, 1, 1);
  }
  const [red, green, blue, alpha] = context.getImageData(0, 0, 1, 1).data;
  return { isOpaque: alpha > 200, isDark: 0.3 * red + 0.59 * green + 0.11 * blue < 128 };
}
