// The fast path for SSE messages that only append to the answer's text, which most do. htmx would
// parse a whole document for each. All other patches go through htmx.
import { $ } from "./dom.js";
import { autoScroll } from "./scroll.js";

const APPEND_PATTERN = /<hx-partial hx-target="(#p\d[^"]*)" hx-swap="beforeend">([^]*?)<\/hx-partial>/y;

// Apply `patches` and return true if all of them are appends. Otherwise change nothing and return false.
export function tryAppendText(patches) {
  const appends = [];
  APPEND_PATTERN.lastIndex = 0;
  do {
    const match = APPEND_PATTERN.exec(patches);
    if (!match) return false;
    // Like htmx, resolve every target before modifying any.
    appends.push({ element: $(match[1].replaceAll("&gt;", ">")), html: match[2] });
  } while (APPEND_PATTERN.lastIndex < patches.length);
  for (const { element, html } of appends) {
    if (element?.lastChild instanceof Text && !/[<&]/.test(html)) element.lastChild.appendData(html);
    else element?.insertAdjacentHTML("beforeend", html);
  }
  autoScroll();
  return true;
}
