"""URL validation, link elements, and autolinks for bare URLs and emails."""

import re
from collections.abc import Callable

from markdown_it.common.normalize_url import normalizeLink
from markdown_it.rules_inline import StateInline

from .bare_urls import match_bare_url
from .tree import Children, Node, format_attribute, render_html

MAX_URL_LENGTH = 2000

_EMAIL = re.compile(
    r"(?<![\w.+/*-])([\w.+-]{1,64}+@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{1,24})(?![\w-])", re.ASCII
)
_EXTERNAL_URL = re.compile(
    r"(?:https?:)?//(?:[^/?#]*@)?([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::\d*)?(?:[/?#]|\Z)", re.I
)
_ABSOLUTE_URL = re.compile(r"//|[a-z][a-z0-9+.-]*:", re.I)
_NEW_TAB_ATTRIBUTES = ' target="_blank" rel="noopener noreferrer nofollow"'


def normalize_url(url: str) -> str:
    # Punycode is quadratic, so an overlong `url` is replaced by one that `build_link` rejects.
    return normalizeLink(url) if len(url) <= MAX_URL_LENGTH else "about:invalid"


def build_link(href: str, title: object, label: Children) -> Children | None:
    """Return an `<a>`, followed by the host if `href` is external. Return None if disallowed."""
    attributes = format_attribute("href", href)
    if title:
        attributes += format_attribute("title", title)
    if match := _EXTERNAL_URL.match(href):
        anchor, host = Node("a", attributes + _NEW_TAB_ATTRIBUTES, label), match[1].lower()
        label_url = render_html(label).removeprefix("https://").removeprefix("http://")
        if label_url.partition("/")[0] == host:  # The label already displays the host.
            return [anchor]
        return [anchor, Node("span", ' class="link-host"', [f" ({host})"])]
    if href.lower().startswith(("mailto:", "tel:")) or not _ABSOLUTE_URL.match(href):
        return [Node("a", attributes, label)]
    return None


def linkify_emails(text: str, render_text: Callable[[str], Children]) -> Children:
    """Convert the emails in `text` to links, and render the other segments with `render_text`."""
    children: Children = []
    for index, segment in enumerate(_EMAIL.split(text)):
        if index % 2:
            children.append(Node("a", format_attribute("href", f"mailto:{segment}"), [segment]))
        else:
            children += render_text(segment)
    return children


def parse_bare_url(state: StateInline, silent: bool) -> bool:
    """Tokenize `https://...` or `www....` as a link (an inline rule)."""
    if silent or state.linkLevel:
        return False
    if not (url := match_bare_url(state.src, state.pos, state.posMax)):
        return False
    href = normalize_url(f"http://{url}" if url.startswith("www.") else url)
    state.push("link_open", "a", 1).attrs = {"href": href}
    state.push("text", "", 0).content = url
    state.push("link_close", "a", -1)
    state.pos += len(url)
    return True
