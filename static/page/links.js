// In the widget, relative links resolve against the host page's origin, except links to help articles
// that the chat serves.
import { on, root } from "./dom.js";
import { hostPage, postToHost } from "./state.js";

const isArticleLink = (link) => link.matches("[href^='/']") && link.href.startsWith(new URL("help/", location));

function rewriteArticleLink(link) {
  const url = new URL(link.href);
  url.searchParams.set("from", hostPage.page.url);
  url.searchParams.set("lang", root.lang);
  Object.assign(link, { href: url, target: "_blank", rel: "noopener" });
  link.dataset.ours = "";
}

function rewriteHostLink(link) {
  try {
    link.href = new URL(link.getAttribute("href"), hostPage.origin);
  } catch {} // The model wrote an invalid URL.
  // Navigating the frame to a mailto: or tel: URL violates the host's frame-src, which unloads the chat.
  if (link.origin !== hostPage.origin) link.target = "_blank";
}

const getTargetLink = (event) => hostPage.origin && event.target.closest("a[href]:not([data-ours])");

function rewriteLink(event) {
  const link = getTargetLink(event);
  if (link) (isArticleLink(link) ? rewriteArticleLink : rewriteHostLink)(link);
}

on("pointerdown", rewriteLink); // A middle click or a context menu opens a link without a click event.
on("click", (event) => {
  rewriteLink(event);
  const link = getTargetLink(event);
  if (!link || link.origin !== hostPage.origin || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  postToHost({ go: link.href });
});
