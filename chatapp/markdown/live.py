"""Converts a stream of text deltas to DOM patches."""

import re

from . import diff
from .bidi import RTL_LETTERS, SIGNS
from .block_stack import BlockStack
from .diff import Patch
from .document import Document
from .inline_parser import COST_PER_STEP, InlineParser
from .line import normalize_text
from .rendering import parse_document
from .repair import URL_PREFIX
from .text_state import TextState
from .tree import Node, escape_html, extend_children

# Cost is measured in characters parsed. A parse above MAX_FREE_PARSE_COST is charged to a credit
# that incoming text refills, which keeps the total linear for a paragraph that never stabilizes.
MAX_FREE_PARSE_COST = 2500
CREDIT_PER_CHARACTER = 32

# For each context, the input that requires a parse and so cannot be appended as plain text.
_MARKUP = r"[\n\\`*_~\[\]<|@#]|&(?! )|(?<!\w)!(?!\s)|https?:/|www\."
_LTR_PARSE_TRIGGER = re.compile(rf"{_MARKUP}|[{RTL_LETTERS}]")
_RTL_PARSE_TRIGGER = re.compile(rf"{_MARKUP}|[+(]|[{SIGNS}](?! )|[^\W{RTL_LETTERS}]")
_CODE_PARSE_TRIGGER = re.compile(r"\n")
_URL_PREFIX = re.compile(URL_PREFIX)


class LiveMarkdown:
    """Renders one stream into the element `root_id`, for one client.

    Call `open` once, `feed` for each subsequent delta, and `close` once.
    """

    def __init__(self, root_id: str, *, copy_label: str = "Copy") -> None:
        self._selector = f"#{root_id}"
        self._copy_label = copy_label
        self._document = Document(BlockStack(copy_label, InlineParser()))
        self._client_tree = Node("div", "", [])  # The client's DOM, without the pruned blocks.
        self._pruned_block_count = 0

        self._parsed_lines: list[str] = []  # The lines added to `_document`.
        self._pending_deltas: list[str] = []  # The text that follows `_parsed_lines`.
        self._ends_in_carriage_return = False
        self._credit = 0
        self._appender: _PlainTextAppender | None = None

    def open(self, text: str) -> str:
        """Return the root's inner HTML for `text`, the text received so far."""
        # The root is empty, so there is at most one patch, and it is an append.
        return "".join(patch.html for patch in self.feed(text))

    def feed(self, delta: str) -> list[Patch]:
        """Append `delta` to the text, and return the patches that display it."""
        if not delta:
            return []
        is_split_crlf = self._ends_in_carriage_return and delta[0] == "\n"
        self._ends_in_carriage_return = delta[-1] == "\r"
        if not delta.isprintable():
            delta = normalize_text(delta[is_split_crlf:])
        self._pending_deltas.append(delta)
        self._credit += CREDIT_PER_CHARACTER * len(delta)
        if self._appender and (patches := self._appender.append_delta(delta)) is not None:
            return patches
        self._flush_appender()
        return self._parse_pending_text() if self._credit >= 0 else []

    def close(self, *, cut: bool = False) -> list[Patch]:
        """Return the patches that make the root's content equal `render(text, cut=cut)`."""
        self._flush_appender()
        text_state = TextState.TRUNCATED if cut else TextState.COMPLETE
        sent_line_count = len(self._parsed_lines)
        snapshot = self._document.create_snapshot(self._parse_complete_lines(), text_state)
        second_pass_parser = snapshot.inline_parser.create_second_pass_parser(text_state)
        if not second_pass_parser:
            return self._update_client_tree(snapshot)

        # A link definition can change any block, including a pruned one, so rebuild both trees.
        sent_text = "".join(f"{line}\n" for line in self._parsed_lines[:sent_line_count])
        sent = parse_document(sent_text, TextState.STREAMING, self._copy_label, InlineParser())
        old_tree = diff.restore_pruned_children(self._client_tree, Node("div", "", sent.blocks))
        full_text = "\n".join(self._parsed_lines + self._pending_deltas)
        final = parse_document(full_text, text_state, self._copy_label, second_pass_parser)
        return diff.diff_trees(self._selector, old_tree, Node("div", "", final.blocks))

    def _parse_pending_text(self) -> list[Patch]:
        sent_line_count = len(self._parsed_lines)
        last_line = self._parse_complete_lines()
        snapshot = self._document.create_snapshot(last_line, TextState.STREAMING)
        patches = self._update_client_tree(snapshot)
        if len(self._parsed_lines) > sent_line_count:
            self._pruned_block_count += self._document.prune_closed_blocks()
        cost = (
            snapshot.inline_parser.parse_cost
            + len(last_line) // 8
            + COST_PER_STEP * last_line.count("|")
            + sum(len(patch.html) for patch in patches)
        )
        if cost > MAX_FREE_PARSE_COST:
            self._credit -= cost
        if snapshot.is_last_line_visible and (trigger := _get_parse_trigger(snapshot, last_line)):
            self._appender = _PlainTextAppender(
                self._selector, self._client_tree, last_line, trigger
            )
        return patches

    def _parse_complete_lines(self) -> str:
        """Add the pending complete lines to the document, and return the unterminated rest."""
        *lines, last_line = "".join(self._pending_deltas).split("\n")
        for line in lines:
            self._document.add_line(line)
        self._parsed_lines += lines
        self._pending_deltas = [last_line]
        return last_line

    def _update_client_tree(self, snapshot: Document) -> list[Patch]:
        old_tree = self._client_tree
        self._client_tree = Node("div", "", snapshot.blocks, self._pruned_block_count)
        return diff.diff_trees(self._selector, old_tree, self._client_tree)

    def _flush_appender(self) -> None:
        if self._appender:
            self._appender.flush_text()
            self._appender = None


def _get_parse_trigger(snapshot: Document, last_line: str) -> re.Pattern[str] | None:
    """Return a pattern for the deltas that require a parse, or None if every delta does."""
    if snapshot.ends_in_code:
        return _CODE_PARSE_TRIGGER
    # A trailing `#` may be a heading's closing sequence.
    if not snapshot.inline_parser.ends_in_text or last_line.rstrip().endswith("#"):
        return None
    if not snapshot.inline_parser.has_rtl:
        return _LTR_PARSE_TRIGGER
    last_block = snapshot.blocks[-1]
    is_rtl = isinstance(last_block, Node) and 'dir="rtl"' in last_block.attributes
    return _RTL_PARSE_TRIGGER if is_rtl else None


class _PlainTextAppender:
    """The fast path: appends plain text to the client's last text node without parsing."""

    def __init__(
        self, selector: str, client_tree: Node, last_line: str, parse_trigger: re.Pattern[str]
    ) -> None:
        self._target, self._children = diff.find_last_element(selector, client_tree.children)
        self._parse_trigger = parse_trigger
        self._in_code = parse_trigger is _CODE_PARSE_TRIGGER
        self._appended_html: list[str] = []
        # The last character sent, then the buffered text: whitespace, or a URL prefix like `htt`.
        visible_text = last_line if self._in_code else last_line.rstrip(" \t")
        self._tail = last_line[len(visible_text) - 1 :]

    def append_delta(self, delta: str) -> list[Patch] | None:
        """Return the patches for `delta`, or None if it requires a parse."""
        text = self._tail + delta
        if self._parse_trigger.search(text, 1):
            return None
        visible_text = text
        if not self._in_code:
            if text[-1] in "htpsw:" and (prefix := _URL_PREFIX.search(text, max(len(text) - 6, 1))):
                visible_text = text[: prefix.start()]
            visible_text = visible_text.rstrip(" \t")
        self._tail = text[len(visible_text) - 1 :]
        if len(visible_text) < 2:
            return []
        self._appended_html.append(html := escape_html(visible_text[1:]))
        return [Patch(self._target, "beforeend", html)]

    def flush_text(self) -> None:
        """Add the appended text to the client tree, so that it matches the client's DOM again."""
        extend_children(self._children, ["".join(self._appended_html)])
