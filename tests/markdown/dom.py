"""A minimal DOM that applies patches as htmx does, using html5lib as an independent parser."""

import re
from xml.etree.ElementTree import Element

import html5lib

from chatapp.markdown import LiveMarkdown

SELECTOR_STEP = re.compile(r"(\w+):(?:last-child|nth-last-child\((\d+)\))")
INLINE_TAGS = {"a", "bdo", "code", "del", "em", "label", "span", "strong", "sup"}


def parse_html(html, container_tag="div"):
    """Parse `html` as the content of a `container_tag` element, and return that element."""
    if "<" not in html and "&" not in html:
        element = Element(container_tag)
        element.text = html
        return element
    return html5lib.parseFragment(html, container=container_tag, namespaceHTMLElements=False)


def serialize_content(element):
    """Return the content of `element` as nested lists, for equality assertions."""
    children = [
        (child.tag, child.attrib, serialize_content(child), child.tail or "") for child in element
    ]
    return [element.text or "", *children]


def get_visible_text(element):
    """Return the text of `element`, with a space between blocks, without buttons or link hosts."""

    def iterate_text(parent):
        yield parent.text or ""
        for child in parent:
            if child.tag != "button" and child.get("class") != "link-host":
                separator = "" if child.tag in INLINE_TAGS else " "
                yield from (separator, *iterate_text(child), separator)
            yield child.tail or ""

    return " ".join("".join(iterate_text(element)).split())


def apply_patches(root, patches):
    """Apply one event's patches to `root`, the element at which their selectors start."""
    targets = [_resolve_selector(root, target) for target, _, _ in patches]
    for (_, swap, html), (parent, target) in zip(patches, targets, strict=True):
        assert "\r" not in html and "\0" not in html
        if swap == "innerHTML":
            target.text, target[:] = "", []
        if swap in ("beforeend", "innerHTML"):
            _insert_fragment(
                target, len(target), parse_html(html, _get_container_tag(root, target))
            )
        else:
            assert swap in ("outerHTML", "delete")
            index = list(parent).index(target)
            _insert_fragment(parent, index, parse_html(html, _get_container_tag(root, parent)))
            index = list(parent).index(target)
            parent.remove(target)
            _insert_text(parent, index, target.tail)


def _get_container_tag(root, element):
    return "div" if element is root else element.tag


def _resolve_selector(root, selector):
    parent, element = None, root
    for step in selector.split(">")[1:]:
        tag, position = SELECTOR_STEP.fullmatch(step).groups()
        parent, element = element, element[-int(position or 1)]
        assert element.tag == tag, selector
    return parent, element


def _insert_fragment(parent, index, fragment):
    _insert_text(parent, index, fragment.text)
    parent[index:index] = list(fragment)


def _insert_text(parent, index, text):
    if index:
        parent[index - 1].tail = (parent[index - 1].tail or "") + (text or "")
    else:
        parent.text = (parent.text or "") + (text or "")


def split_text(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


class DomClient:
    """A `LiveMarkdown` stream, and the DOM that its patches build."""

    def __init__(self, initial_text=""):
        self.live = LiveMarkdown("root")
        self.root = parse_html(self.live.open(initial_text))
        self.patches = []

    def feed(self, *deltas):
        for delta in deltas:
            self._apply_patches(self.live.feed(delta))
        return self

    def close(self, cut=False):
        self._apply_patches(self.live.close(cut=cut))
        return self

    def _apply_patches(self, patches):
        self.patches += patches
        apply_patches(self.root, patches)

    @property
    def text(self):
        return get_visible_text(self.root)
