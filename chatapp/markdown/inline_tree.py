"""Builds the tree of one paragraph, heading or table cell from markdown-it's inline tokens."""

from itertools import groupby
from typing import Any, NamedTuple

from markdown_it.token import Token

from . import bidi, links, repair
from .budget import MAX_NESTING_DEPTH
from .definitions import ReferenceTable
from .emphasis import EmphasisState
from .text_state import TextState
from .tokenizer import tokenizer
from .tree import Children, Node, escape_html, extend_children


class InlineResult(NamedTuple):
    """The tree of an inline text, and the parser's metadata about it."""

    children: Children
    ends_in_text: bool = True  # Plain text can be appended to the last text node.
    is_stable: bool = True  # No opener is unmatched, so appended text cannot change the tree.
    unresolved_labels: frozenset[str] = frozenset()  # Labels that had no definition.
    has_speculative_link: bool = False  # A label is rendered as if its definition will follow.
    link_attribute_length: int = 0  # The total length of the links' `href` and `title` values.


def build_inline_tree(
    text: str, text_state: TextState, references: ReferenceTable, *, in_cell: bool, has_rtl: bool
) -> InlineResult:
    """Parse the inline `text`, and repair its end unless `text_state` is `COMPLETE`."""
    is_incomplete = text_state is not TextState.COMPLETE
    env: dict[str, Any] = {
        "text_state": text_state,
        "incomplete_source": text if is_incomplete else None,
        "in_cell": in_cell,
        "references": references.definitions,
        "expects_definitions": not references.is_complete,
        "unresolved_labels": set(),
        "has_speculative_link": False,
    }
    state = EmphasisState(text, tokenizer, env)
    tokenizer.inline.tokenize(state)
    if "*" in text or "_" in text or "~" in text:
        for pair_delimiters in tokenizer.inline.ruler2.getRules(""):
            pair_delimiters(state)
    is_stable = is_incomplete and _is_stable(state)
    if state.opener_indexes:
        repair.repair_unclosed_emphasis(state)

    builder = _TreeBuilder(has_rtl)
    for is_text, tokens in groupby(state.tokens, _is_text_token):
        if is_text:
            builder.add_text("".join(map(_get_token_text, tokens)))
        else:
            for token in tokens:
                builder.add_token(token)
    ends_in_text = (
        is_incomplete
        and builder.strip_trailing_whitespace()
        and state.tokens[-1].type in ("text", "unclosed")
    )
    return InlineResult(
        builder.build_tree(),
        ends_in_text,
        is_stable,
        frozenset(state.env["unresolved_labels"]),
        state.env["has_speculative_link"],
        builder.link_attribute_length,
    )


def _is_stable(state: EmphasisState) -> bool:
    return not (
        any(token.type == "unclosed" or "`" in token.content for token in state.tokens)
        or any(delimiter.open and delimiter.end < 0 for delimiter in state.delimiters)
    )


def _is_text_token(token: Token) -> bool:
    return token.type in ("text", "text_special", "softbreak", "image")


def _get_token_text(token: Token) -> str:
    if token.type == "image":
        return "".join(map(_get_token_text, token.children or [])) or str(token.attrs["src"])
    return "\n" if token.tag == "br" else token.content


def _render_ltr_text(text: str) -> Children:
    return [escape_html(text)]


class _TreeBuilder:
    def __init__(self, has_rtl: bool) -> None:
        self.link_attribute_length = 0
        self._render_text = bidi.isolate_numbers if has_rtl else _render_ltr_text
        self._children: Children = []
        self._open_elements: list[tuple[Token, Children]] = []  # Token, and its parent's children.
        self._link_depth = 0

    def add_text(self, text: str) -> None:
        if "@" in text and not self._link_depth:
            extend_children(self._children, links.linkify_emails(text, self._render_text))
        else:
            extend_children(self._children, self._render_text(text))

    def add_token(self, token: Token) -> None:
        if token.nesting > 0 or token.type == "unclosed":
            self._open_elements.append((token, self._children))
            self._link_depth += token.tag == "a"
            self._children = [escape_html(token.content)] if token.content else []
        elif token.nesting < 0:
            while self._close_element().type == "unclosed":
                pass
        elif token.tag:
            content: Children = [escape_html(token.content)] if token.content else []
            self._children.append(Node(token.tag, "", content))
        elif token.type == "partial_url":
            extend_children(self._children, [escape_html(token.content)])

    def strip_trailing_whitespace(self) -> bool:
        """Strip trailing whitespace, which the complete text may not have.

        Return whether the last child is then a text node.
        """
        while self._children:
            last_child = self._children.pop()
            if isinstance(last_child, str):
                last_child = last_child.rstrip(" \t\n")
            if last_child:
                self._children.append(last_child)
                return isinstance(last_child, str)
        return False

    def build_tree(self) -> Children:
        """Close all open elements, and return the top-level children."""
        while self._open_elements:
            self._close_element()
        return self._children

    def _close_element(self) -> Token:
        content = self._children
        token, self._children = self._open_elements.pop()
        if token.tag == "a":
            self._link_depth -= 1
            content = self._build_link(token, content)
        elif content and len(self._open_elements) < MAX_NESTING_DEPTH:
            content = [Node("del" if token.tag == "s" else token.tag, "", content)]
        extend_children(self._children, content)
        return token

    def _build_link(self, token: Token, label: Children) -> Children:
        href, title = str(token.attrs["href"]), str(token.attrs.get("title", ""))
        self.link_attribute_length += len(href) + len(title)
        if not self._link_depth and (link := links.build_link(href, title, label)):
            return link
        return ["&lt;", *label, "&gt;"] if token.markup == "autolink" else label
