"""Removes the carts, consent notices and popups that styles keep apart from a page's content."""

import re

from bs4 import BeautifulSoup, Tag

from chatapp.shop.help.ingestion.html_widgets import get_names

# Carts, consent notices and popups, including those of the common consent managers.
_OVERLAY_NAME = re.compile(
    r"(mini|side|ajax|slide|drawer|offcanvas)[-_]*(cart|basket|bag)|^(shopping[-_]?)?(cart|basket)$"
    r"|(cart|basket|bag)[-_]*(drawer|sidebar|panel|popup|flyout|notification|modal|overlay)"
    r"|(cookies?|consent|gdpr)[-_]*(banner|bar|notice|consent|popup|modal|message|law|dialog)"
    r"|^(onetrust|cybotcookiebot|cky-|cmplz-|didomi|usercentrics|osano-|iubenda-cs|cc-window"
    r"|qc-cmp|truste|borlabscookie|shopify-pc_)|^(drawer|offcanvas|side-panel)$",
    re.I,
)
_OVERLAY_SELECTOR = (
    "dialog, [role=dialog], [role=alertdialog], [aria-modal=true],"
    " [style*='position:fixed'], [style*='position: fixed']"
)
_CART_HEADING = re.compile(r"((your|my|shopping) )*(cart|basket|bag)\W*\d*\W*", re.I)
_CONSENT_LABEL = re.compile(r"\W*(i )?(accept|agree|allow|ok|got it)\b.{0,15}", re.I)
_MAX_NOTICE_LENGTH = 600


def normalize_text(text: str) -> str:
    """Reduce `text` to its letters and digits, for comparison."""
    return re.sub(r"[\W_]", "", text).casefold()


def find_title_heading(root: Tag, document_title: str) -> Tag | None:
    """Return the first `h1` that is part of `document_title`, as in "Refunds | Acme"."""
    title = normalize_text(document_title)
    headings = [(tag, normalize_text(tag.get_text())) for tag in root.find_all("h1")]
    matches = [(tag, text) for tag, text in headings if text and text in title]
    # Of a shop's name and the page's own heading, only the name links to the home page.
    return next((tag for tag, _ in matches if not (tag.a or tag.find_parent("a"))), None)


def remove_overlays(page: BeautifulSoup, document_title: str) -> None:
    """Remove the overlays outside `main`, unless they contain the page's own content."""
    content = page.select_one("main, [role=main]") or find_title_heading(page, document_title)
    protected_ids = set(map(id, content.self_and_parents)) if content else set()
    protected_ids.update(map(id, content.find_all(True) if content else ()))
    overlay_ids = set(map(id, page.select(_OVERLAY_SELECTOR)))
    page_length = len(page.get_text(strip=True))
    for tag in page.body.find_all(True) if page.body else ():
        if tag.decomposed or id(tag) in protected_ids:
            continue
        is_overlay = id(tag) in overlay_ids or _has_overlay_name(tag) or _is_notice(tag)
        if is_overlay and (content or len(tag.get_text(strip=True)) < page_length * 0.8):
            tag.decompose()


def _has_overlay_name(tag: Tag) -> bool:
    names = [tag.name, *get_names(tag)]
    return any(map(_OVERLAY_NAME.search, names)) and not is_anchored_section(tag)


def is_anchored_section(tag: Tag) -> bool:
    """Return whether the id of `tag` repeats its subheading, as "Cookie consent" in a policy."""
    heading = tag if re.fullmatch("h[2-6]", tag.name) else tag.find(["h2", "h3", "h4"])
    anchor = normalize_text(str(tag.get("id", "")))
    return bool(anchor and heading and normalize_text(heading.get_text()) == anchor)


def _is_notice(tag: Tag) -> bool:
    """Return whether `tag` is a short top-level block with the text of a cart or a cookie bar."""
    if not (tag.parent and tag.parent.name == "body" and tag.name in ("div", "section", "aside")):
        return False
    text = tag.get_text(" ", strip=True).lower()
    if len(text) > _MAX_NOTICE_LENGTH:
        return False
    if tag.h1:
        return tag.get("aria-hidden") == "true" or bool(_CART_HEADING.fullmatch(tag.h1.get_text()))
    has_button = any(not button.has_attr("aria-expanded") for button in tag.find_all("button"))
    has_link = any(_CONSENT_LABEL.fullmatch(link.get_text()) for link in tag.find_all("a"))
    return (has_button or has_link) and bool(re.search(r"\bcookies\b[^?]*$", text))
