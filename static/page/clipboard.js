// The Copy button of a code block.
import { $, on, sleep } from "./dom.js";

on("click", async (event) => {
  const button = event.target.closest(".copy");
  if (!button) return;
  const code = $("pre", button.parentElement);
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // The Clipboard API is absent over plain HTTP, and the host page's policy may deny it.
    getSelection().selectAllChildren(code);
    document.execCommand("copy");
  }
  button.dataset.copied = "";
  await sleep(2000);
  delete button.dataset.copied;
});
