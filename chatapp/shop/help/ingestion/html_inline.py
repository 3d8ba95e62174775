"""Rewrites the inline markup whose meaning a conversion to Markdown would change."""

import re

from bs4.element import NavigableString, Tag

_RAISED_SELECTOR = (
    "span:is([style*='vertical-align:super'], [style*='vertical-align: super'],"
    " .sup, .superscript, .cents)"
)
_DIGITS_BY_TAG = frozendict(
    sup=str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"), sub=str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
)
_BLOCK_TAGS = ("p", "div", "li", "td", "th", "h1", "h2", "h3", "h4", "body")


def rewrite_raised_text(root: Tag) -> None:
    """Rewrite superscripts and subscripts so that their digits cannot join an adjacent number."""
    for tag in root.select(_RAISED_SELECTOR):
        tag.name = "sup"
    for tag in root.find_all("small", string=re.compile(r"^\d+$")):  # The cents of a price.
        if _get_adjacent_text(tag, is_before=True)[-1:].isdigit():
            tag.name = "sup"
    for tag in root.find_all(["sup", "sub"]):
        text = tag.get_text()
        if not re.search(r"\d", text) or re.fullmatch(r"[.,]\d\d|\[.*\]", text):
            continue
        before = _get_adjacent_text(tag, is_before=True)
        after = _get_adjacent_text(tag, is_before=False)
        is_denominator = before.endswith(("/", "⁄")) and tag.name == "sub"
        is_fraction = is_denominator or after.startswith(("/", "⁄")) or "/" in text
        if is_fraction and re.search(r"[$€£]\d+$", before):  # A price, as in $4⁵⁰/month.
            is_fraction = False
        # A unit's exponent or a chemical index stays attached, as in m² and CO₂.
        is_attached = is_denominator or re.search(r"(?<![^\W\d])[^\W\d]{1,2}$|\s$|^$", before)
        if not is_fraction:
            text = text.translate(_DIGITS_BY_TAG[tag.name])
        prefix, suffix = "" if is_attached else " ", " " if after[:1].isdigit() else ""
        tag.string = f"{prefix}{text}{suffix}"
        tag.name = "span"


def _get_adjacent_text(tag: Tag, is_before: bool) -> str:
    """Return the closest text before or after `tag` in the same block."""
    for node in tag.self_and_parents:
        if isinstance(node, Tag) and node.name in _BLOCK_TAGS:
            break
        for sibling in node.previous_siblings if is_before else node.next_siblings:
            if text := sibling.get_text():
                return text[-20:] if is_before else text[:20]
    return ""


def move_edge_spaces(root: Tag) -> None:
    """Move whitespace out of the edges of inline elements, where markdownify would strip it."""
    names = ["a", "b", "strong", "i", "em", "s", "del", "code", "kbd", "samp", "sup", "sub"]
    for tag in reversed(root.find_all(names)):
        if tag.find_parent("pre"):
            continue
        text = "".join(
            "\n" if isinstance(node, Tag) else str(node)
            for node in tag.descendants
            if type(node) is NavigableString or (isinstance(node, Tag) and node.name == "br")
        )
        # markdownify itself preserves an ASCII space at the edge of an element that has text.
        if text.isspace():
            tag.replace_with(Tag(name="br") if tag.br else " ")
            continue
        if text[:1].isspace() and text[0] != " ":
            tag.insert_before(" ")
        if text[-1:].isspace() and text[-1] != " ":
            tag.insert_after(" ")
