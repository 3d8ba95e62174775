// Lazily loads the stylesheet for answers, which an empty chat does not need. It loads on the first
// interaction, well before the first answer, or when messages arrive from another tab.
import { $, on, root } from "./dom.js";

function loadStyles() {
  const link = $("#later-styles:not([href])");
  if (!link) return;
  // chat.css hides unstyled content during the first attempt only. Then unstyled is better than hidden.
  if (!link.onerror) root.dataset.unstyled = "";
  const showContent = () => delete root.dataset.unstyled;
  setTimeout(showContent, 10000);
  link.onload = showContent;
  link.onerror = () => {
    showContent();
    link.removeAttribute("href"); // Allow a retry.
  };
  link.href = link.dataset.href;
}

for (const type of ["pointerdown", "focusin", "dragenter", "input"]) on(type, loadStyles);
on("chat:changed", () => $(".message") && loadStyles());
