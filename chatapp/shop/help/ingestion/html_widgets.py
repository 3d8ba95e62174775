"""Rewrites the markup that needs scripts, styles or images into the text that a visitor sees."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from html import unescape

from bs4 import BeautifulSoup, Tag

SCREEN_READER_SELECTOR = ".sr-only, .visually-hidden, .visuallyhidden, .screen-reader-text"
_TAB_SELECTOR = (
    "[role=tab], [data-toggle=tab], [data-toggle=pill], [data-bs-toggle=tab],"
    " [data-bs-toggle=pill], :is(a, button, li)[data-tab], .tablinks,"
    " [class*=tab] :is(a[href^='#'], button), [class*=tabs] > label,"
    " ul[class*=tab] > li"
)
_TAB_NAME = re.compile(r"(?<![a-z])tab(s|links?|list)?(?![a-z])", re.I)
_PANEL_NAME = re.compile(r"(?<![a-z])tab(s|bed)?[-_]*(pane|panel|content)$", re.I)
_TARGET_ATTRIBUTES = ("aria-controls", "data-bs-target", "data-target", "data-tab", "href")
_TICK_NAME = re.compile(r"(?<![a-z])(tick|check|checkmark|yes)(?![a-z])", re.I)
_CROSS_NAME = re.compile(r"(?<![a-z])(cross|times|xmark|close)(?![a-z])|\b(icon|bi)-(x|no)\b", re.I)
_ICON_DESCRIPTION = re.compile(
    r"(?:icons?|green|red|mark|circle|small|tick|check|yes|cross|times|x|close|no|[\W\d_])++", re.I
)


def expand_widgets(root: Tag) -> None:
    """Rewrite the protected email addresses, tabs and icons in `root`. Idempotent."""
    _decode_email_addresses(root)
    _label_tab_panels(root)
    for container in root.find_all(["td", "th", "li"]):
        if container.find(True):
            _replace_icons(container)


def get_names(tag: Tag) -> list[str]:
    """Return the classes and the id of `tag`."""
    return [*tag.get_attribute_list("class"), *tag.get_attribute_list("id")]


def create_tag(name: str, text: str = "") -> Tag:
    tag = Tag(name=name)
    tag.string = text
    return tag


def _decode_email_addresses(root: Tag) -> None:
    """Reverse Cloudflare's email obfuscation, as its script does."""
    for tag in root.select("a[href*='/cdn-cgi/l/email-protection#']"):
        address = _decode_cloudflare_hex(str(tag["href"]).partition("#")[2])
        tag["href"] = f"mailto:{address}" if address else ""
    for tag in root.select("[data-cfemail]"):
        tag.replace_with(_decode_cloudflare_hex(str(tag["data-cfemail"])))


def _decode_cloudflare_hex(encoded: str) -> str:
    """XOR the bytes of `encoded` with the first one. Return "" if it is malformed."""
    try:
        key, *payload = bytes.fromhex(encoded)
        return unescape(bytes(byte ^ key for byte in payload).decode())
    except ValueError:
        return ""


def _label_tab_panels(root: Tag) -> None:
    """Move the name of each tab into its panel, as a heading."""
    if not (tabs := [tag for tag in root.select(_TAB_SELECTOR) if _is_tab(tag)]):
        return
    tags_by_id = {str(tag["id"]): tag for tag in root.select("[id]")}
    panels = [tag for tag in root.find_all(_is_panel) if not tag.find(_is_panel)]
    targets = [_find_target(tab, tags_by_id, panels) for tab in tabs]
    linked_ids = set(map(id, targets))
    unlinked_panels = [panel for panel in panels if id(panel) not in linked_ids]
    if len(unlinked_panels) == targets.count(None):  # A script pairs these by position.
        targets = [target or unlinked_panels.pop(0) for target in targets]
    labelled_ids = set()
    for tab, panel in zip(tabs, targets, strict=True):
        if panel is None or any(parent is panel for parent in tab.parents):
            continue
        name = tab.get_text(" ", strip=True) or str(tab.get("aria-label", ""))
        tab.extract()
        if id(panel) not in labelled_ids:  # Themes repeat the tabs for narrow screens.
            labelled_ids.add(id(panel))
            for heading in panel.find_all("h2"):
                heading.name = "h3"
            panel.attrs = {}  # So that no other tab is paired with it by position.
            panel.insert(0, create_tag("h2", name))


def _is_tab(tag: Tag) -> bool:
    if tag.get("role") == "tab":
        return True
    if tag.find_parent(role="tab") or tag.find(["a", "button"]) or tag.find(_is_panel):
        return False
    if {"data-toggle", "data-bs-toggle", "data-tab"} & set(tag.attrs):
        return True
    lineage = [tag, *tag.find_parents(limit=3)]
    has_tab_name = any(_TAB_NAME.search(name) for node in lineage for name in get_names(node))
    panel = tag.find_parent(_is_panel)
    return has_tab_name and not (panel and not panel.find(_is_panel))


def _is_panel(tag: Tag) -> bool:
    return tag.get("role") == "tabpanel" or any(map(_PANEL_NAME.search, get_names(tag)))


def _find_target(tab: Tag, tags_by_id: dict[str, Tag], panels: list[Tag]) -> Tag | None:
    for attribute in _TARGET_ATTRIBUTES:
        target = tags_by_id.get(str(tab.get(attribute, "")).removeprefix("#"))
        if target and target is not tab and not re.fullmatch("h[1-6]|a", target.name):
            return target
    labelled_panels = (panel for panel in panels if panel.get("aria-labelledby") == tab.get("id"))
    return next(labelled_panels, None) if tab.get("id") else None


def _replace_icons(container: Tag) -> None:
    """Replace ticks and crosses with text, and any labelled icon in a cell that has no text."""
    hidden_labels = container.select(SCREEN_READER_SELECTOR)
    icons = [
        tag
        for tag in container.find_all(["img", "svg", "i", "span", "div"])
        if not tag.find_parent(["button", "summary"])
        if tag.name == "svg" or not (tag.get_text(strip=True) or tag.find(["img", "svg", "i"]))
    ]
    is_cell = container.name != "li"
    if hidden_labels and (is_cell or any(map(_get_icon_symbol, icons))):
        for label in hidden_labels:
            label.replace_with(f" {label.get_text()} ")
        for icon in icons:
            icon.extract()
        return
    has_text = any(text.strip() and not text.find_parent("svg") for text in container.strings)
    for icon in icons:
        symbol = _get_icon_symbol(icon)
        if symbol or (is_cell and not has_text):
            icon.replace_with(f" {_get_icon_label(icon, container) or symbol} ")


def _get_icon_label(icon: Tag, container: Tag) -> str:
    """Return the accessible name of `icon`, or of its closest ancestor up to `container`."""
    if title := icon.find("title"):
        return title.get_text()
    for tag in icon.self_and_parents:
        assert isinstance(tag, Tag)
        label = tag.get("aria-label") or tag.get("alt") or tag.get("title")
        if label or tag is container:
            return str(label or "")
    return ""


def _get_icon_symbol(icon: Tag) -> str:
    """Return the tick or cross that the class, label or file name of `icon` denotes, or ""."""
    source = icon.find("use") or icon
    url = str(source.get("src") or source.get("href") or source.get("xlink:href") or "")
    label = str(icon.get("alt") or icon.get("aria-label") or "")
    # Of a picture such as "delivery-times.png", one word means nothing.
    descriptions = (re.sub(r"^.*/|\.\w+(\?.*)?$", "", url), label)
    names = " ".join([*get_names(icon), *filter(_ICON_DESCRIPTION.fullmatch, descriptions)])
    if _CROSS_NAME.search(names) or label.lower() == "no":
        return "✗"
    return "✓" if _TICK_NAME.search(names) else ""


def extract_faq_entries(page: Tag) -> list[tuple[str, Tag]]:
    """Return each question and answer in the JSON-LD `FAQPage` data of `page`."""
    entries = []
    for script in page.select("script[type='application/ld+json' i]"):
        with suppress(ValueError):  # Invalid data is invisible to a visitor too.
            data = json.loads(script.string or "", strict=False)
            for question, answer in _find_questions(data) if "FAQPage" in str(data) else ():
                markup = unescape(answer) if "<" not in answer else answer
                if body := BeautifulSoup(f"<body>{markup}", "lxml").body:
                    body.name = "div"
                    entries.append((unescape(question), body))
    return entries


def _find_questions(data: object) -> Iterator[tuple[str, str]]:
    match data:
        case {"name": str(question), "acceptedAnswer": {"text": str(text)} | [{"text": str(text)}]}:
            yield question, text
        case dict() | list():
            for value in data.values() if isinstance(data, dict) else data:
                yield from _find_questions(value)
