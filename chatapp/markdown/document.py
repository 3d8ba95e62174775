"""The block parser, which builds a tree from markdown one line at a time.

Its state is a stack of open containers (the root, then block quotes, lists and list items), and at
most one open leaf block in the innermost. A line is first matched against the containers that it
continues. The remainder opens new blocks or is added to the leaf, and unmatched blocks are closed.
No complete line is parsed twice, so streaming costs little more than a single render.
"""

import re

from . import arithmetic, bidi
from .block_stack import BlockStack
from .budget import MAX_NESTING_DEPTH
from .containers import MAX_UNPRUNED_CHILDREN, BlockQuote, Container, Footnote, ListBlock, ListItem
from .definitions import FOOTNOTE_DEFINITION
from .leaves import CodeBlock, Paragraph, Table, parse_delimiter_row, split_row
from .line import Line
from .text_state import TextState, is_last_line_hidden
from .tree import Children, Node

_BLOCK_START_CHARACTERS = frozenset("-+*_=#>`~|:0123456789")
_HEADING_START = re.compile(r"(#{1,6})(?:[ \t]++(?!\|)|\Z)")  # `# | Item` is a table header.
_HEADING_END = re.compile(r"(?:^|[ \t])#++[ \t]*+\Z")
_SETEXT_UNDERLINE = re.compile(r"(?:=+|-+)[ \t]*")
_THEMATIC_BREAK = re.compile(r"([-*_])(?:[ \t]*+\1){2,}+[ \t]*")
_CODE_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")
_LIST_MARKER = re.compile(r"(?:[-+*]|([0-9]{1,9})[.)])(?![^ \t])")
_TASK_MARKER = re.compile(r"\[([ xX])\][ \t]++(?=.)")


class Document:
    """The blocks parsed from the lines added so far."""

    def __init__(self, stack: BlockStack, previous_line: str = "") -> None:
        self.inline_parser = stack.inline_parser
        self.is_last_line_visible = self.ends_in_code = False  # Set only on a snapshot.
        self._stack = stack
        self._previous_line = previous_line  # The content of the last non-blank line.

    @property
    def blocks(self) -> Children:
        """The closed top-level blocks."""
        return self._stack.containers[0].children

    def add_line(self, line: str) -> None:
        """Parse a complete `line`, given without its line ending."""
        self._parse_line(line, TextState.COMPLETE, "\n")
        if isinstance(self._stack.leaf, Paragraph) and self._stack.leaf.tag != "p":
            self._stack.close_leaf()

    def create_snapshot(self, last_line: str, text_state: TextState) -> Document:
        """Return a copy that ends in `last_line`, with all blocks closed. `self` is unchanged."""
        snapshot = Document(self._stack.copy(), self._previous_line)
        snapshot._finalize(last_line, text_state)
        return snapshot

    def prune_closed_blocks(self) -> int:
        """Release the closed blocks, which the client has. Return how many were top-level."""
        for block in [*self._stack.containers[1:], self._stack.leaf]:
            if isinstance(block, Container):
                block.prune_children()
        block_count = len(self.blocks)
        self.blocks.clear()
        self.inline_parser.cache.complete_results.clear()
        return block_count

    def _finalize(self, last_line: str, text_state: TextState) -> None:
        in_code = isinstance(self._stack.leaf, CodeBlock)
        is_visible = bool(last_line) and not is_last_line_hidden(
            last_line, text_state, in_code=in_code
        )
        if is_visible:
            self._parse_line(last_line, text_state, "")
        leaf = self._stack.leaf
        if isinstance(leaf, Paragraph):
            if (
                text_state is TextState.TRUNCATED
                and leaf.tag == "p"
                and leaf.lines[-1].startswith("|")
            ):
                self._stack.open_table(leaf, [""] * len(split_row(leaf.lines[-1])), text_state)
            elif not is_visible:
                leaf.lines.append("")  # The trailing newline terminates the last word.
        self.is_last_line_visible, self.ends_in_code = is_visible, isinstance(leaf, CodeBlock)
        self._stack.close_blocks(1, text_state)

    def _parse_line(self, text: str, text_state: TextState, newline: str) -> None:
        self.inline_parser.budget.increase_step_limit(text)
        if not (text.isascii() or self.inline_parser.has_rtl) and bidi.RTL_LETTER.search(text):
            self.inline_parser.has_rtl = True
        line, containers, depth = Line(text), self._stack.containers, 1
        while depth < len(containers) and containers[depth].match_continuation(line):
            depth += 1

        leaf = self._stack.get_leaf(depth)
        if isinstance(leaf, CodeBlock) and leaf.match_continuation(line):
            if leaf.is_closing_fence(line):
                self._stack.close_leaf()
            else:
                leaf.add_line(line, newline)
            return
        self._parse_remainder(line, depth, text_state, newline)
        if line.content:
            self._previous_line = line.content
            self._stack.extend_direction_sample(line.content)

    def _parse_remainder(self, line: Line, depth: int, text_state: TextState, newline: str) -> None:
        """Open a block for each marker in `line`, and add the remaining text to a leaf."""
        after_bullet = False
        while (
            line.indent < 4
            and line.content[:1] in _BLOCK_START_CHARACTERS
            and depth < MAX_NESTING_DEPTH
        ):
            if self._try_convert_paragraph(line, depth) or self._try_open_leaf(line, depth):
                return
            if self._match_arithmetic_sign(line, depth, after_bullet):
                break
            if line.skip_quote_marker():
                self._stack.close_interrupted_blocks(depth)
                self._stack.containers.append(BlockQuote())
            elif not (after_bullet := self._try_open_list_item(line, depth)):
                break
            elif self._stack.leaf:
                return  # A task's text is always a paragraph, even if it starts with a marker.
            depth = len(self._stack.containers)

        leaf = self._stack.leaf
        if not line.content:
            self._stack.close_blocks(depth)
        elif (
            line.content[0] == "["
            and line.indent < 4
            and depth < MAX_NESTING_DEPTH
            and FOOTNOTE_DEFINITION.match(line.content)
        ):
            self._stack.close_interrupted_blocks(depth)
            self._stack.containers.append(Footnote())
            self._stack.leaf = Paragraph([line.content])
        elif isinstance(leaf, Paragraph):  # Includes lazy continuation lines.
            leaf.lines.append(line.content)
        elif line.indent >= 4:
            self._stack.close_interrupted_blocks(depth)
            self._stack.leaf = CodeBlock(indent=4)
            self._stack.leaf.add_line(line, newline)
        elif isinstance(leaf, Table) and depth == len(self._stack.containers):
            leaf.add_row(line.content, self.inline_parser, text_state)
        else:
            self._stack.close_interrupted_blocks(depth)
            self._stack.leaf = Paragraph([line.content])

    def _try_convert_paragraph(self, line: Line, depth: int) -> bool:
        """Convert the open paragraph if `line` is a table's delimiter row or a setext underline."""
        if not isinstance(paragraph := self._stack.get_leaf(depth), Paragraph):
            return False
        if column_attributes := parse_delimiter_row(paragraph.lines[-1], line.content):
            self._stack.open_table(paragraph, column_attributes, TextState.COMPLETE)
        elif _SETEXT_UNDERLINE.fullmatch(line.content) and not arithmetic.is_signed_term(
            self._previous_line
        ):
            paragraph.tag = "h1" if line.content[0] == "=" else "h2"
        else:
            return False
        return True

    def _try_open_leaf(self, line: Line, depth: int) -> bool:
        """Parse `line` as a heading, code fence or thematic break. Return whether it is one."""
        text = line.content
        if heading := _HEADING_START.match(text):
            self._stack.close_interrupted_blocks(depth)
            self._stack.leaf = Paragraph(
                [_HEADING_END.sub("", text[heading.end() :])], f"h{heading.end(1)}"
            )
        elif fence := _CODE_FENCE.match(text):
            self._stack.close_interrupted_blocks(depth)
            self._stack.leaf = CodeBlock(line.indent, fence[0], text[fence.end() :])
        elif _THEMATIC_BREAK.fullmatch(text):
            self._stack.close_interrupted_blocks(depth)
            self._stack.containers[-1].children.append(Node("hr", "", []))
        else:
            return False
        return True

    def _match_arithmetic_sign(self, line: Line, depth: int, after_bullet: bool) -> bool:
        """Return whether `line` starts with an arithmetic sign instead of a block marker.

        If the sign implies that the open list's bullets were signs too, convert it to a sum.
        """
        text, parent = line.content, self._stack.containers[depth - 1]
        if isinstance(parent, ListBlock):
            item_count = parent.child_count + len(self._stack.containers[depth : depth + 1])
            is_sum = arithmetic.is_list_a_sum(text, self._previous_line, parent.marker, item_count)
            if is_sum and item_count <= MAX_UNPRUNED_CHILDREN:
                self._stack.close_blocks(depth)
                parent.convert_to_sum()
                return True
        follows_paragraph = isinstance(self._stack.get_leaf(depth), Paragraph)
        if (
            follows_paragraph
            and not isinstance(parent, ListItem)
            and arithmetic.is_sum_continuation(text, self._previous_line)
        ):
            return True
        return arithmetic.has_unambiguous_sign(text, after_bullet=after_bullet)

    def _try_open_list_item(self, line: Line, depth: int) -> bool:
        """Open a list item and consume its marker. Return False if `line` does not start one."""
        if not (match := _LIST_MARKER.match(line.content)):
            return False
        marker, number = match[0][-1], int(match[1]) if match[1] else None
        is_blank = not line.content[match.end() :].strip(" \t")
        parent = self._stack.containers[depth - 1]
        follows_paragraph = isinstance(self._stack.get_leaf(depth), Paragraph)
        if isinstance(parent, ListBlock) and parent.marker == marker:
            self._stack.close_blocks(depth)
        elif follows_paragraph and (is_blank or number not in (None, 1)):
            return False  # A sentence can wrap just before a number.
        elif is_blank and number and number > 1:
            return False  # A lone number, such as the code in `4821.`, ends a sentence.
        else:
            self._stack.close_interrupted_blocks(depth)
            self._stack.containers.append(parent := ListBlock(marker, number))

        marker_end = line.indent + match.end()
        line.skip_columns(marker_end)
        padding = 1 if is_blank or line.indent > 4 else line.indent
        line.skip_columns(padding)
        task = _TASK_MARKER.match(line.text)
        attributes = parent.advance_numbering(number)
        item = ListItem(attributes, marker_end + padding, task and task[1] != " ")
        item.is_blank = is_blank
        self._stack.containers.append(item)
        if task:
            self._stack.leaf = Paragraph([line.text[task.end() :]])
        return True
