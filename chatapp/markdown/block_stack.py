"""The stack of open blocks, and the conversion of each to a node when it closes."""

from . import bidi
from .containers import Container, ListBlock, ListItem
from .inline_parser import InlineParser
from .leaves import CodeBlock, Paragraph, Table
from .text_state import TextState
from .tree import Node

MAX_DIRECTION_SAMPLE_LENGTH = 4096  # A block's direction is detected from a prefix of its text.

type Leaf = Paragraph | CodeBlock | Table


class BlockStack:
    """The open containers, starting with the root, and at most one open leaf in the innermost.

    A `depth` parameter is a number of containers, including the root.
    """

    def __init__(self, copy_label: str, inline_parser: InlineParser) -> None:
        self.inline_parser = inline_parser
        self.containers = [Container("div")]
        self.leaf: Leaf | None = None
        self._copy_label = copy_label
        self._direction_sample = ""  # The first lines of the open top-level block.

    def copy(self) -> BlockStack:
        clone = BlockStack(self._copy_label, self.inline_parser.copy())
        clone.containers = [container.copy() for container in self.containers]
        clone.leaf = self.leaf and self.leaf.copy()
        clone._direction_sample = self._direction_sample
        return clone

    def get_leaf(self, depth: int) -> Leaf | None:
        """Return the open leaf, or None if it is nested deeper than `depth`."""
        return self.leaf if depth == len(self.containers) else None

    def extend_direction_sample(self, text: str) -> None:
        """Add the line `text` to the sample that determines the top-level block's direction."""
        if len(self._direction_sample) < MAX_DIRECTION_SAMPLE_LENGTH:
            self._direction_sample += text[:MAX_DIRECTION_SAMPLE_LENGTH] + "\n"

    def open_table(
        self, paragraph: Paragraph, column_attributes: list[str], text_state: TextState
    ) -> None:
        """Close `paragraph`, and open a table that has its last line as the header row."""
        header_row = paragraph.lines.pop()
        if len(self.containers) == 1:
            self._direction_sample = "\n".join(paragraph.lines)[:MAX_DIRECTION_SAMPLE_LENGTH]
        self.close_leaf()
        self.extend_direction_sample(header_row)
        self.leaf = Table(header_row, column_attributes, self.inline_parser, text_state)

    def close_interrupted_blocks(self, depth: int) -> None:
        """Close the blocks that a new block at `depth` ends. A list can contain only items."""
        self.close_blocks(depth - 1 if isinstance(self.containers[depth - 1], ListBlock) else depth)

    def close_blocks(self, depth: int, text_state: TextState = TextState.COMPLETE) -> None:
        """Close the leaf, and every container nested deeper than `depth`."""
        if self.leaf:
            self.close_leaf(text_state)
        while len(self.containers) > depth:
            self._append_node(self.containers.pop().to_node(), text_state)

    def close_leaf(self, text_state: TextState = TextState.COMPLETE) -> None:
        """Close the leaf, and append its node to the innermost container."""
        leaf, self.leaf = self.leaf, None
        if isinstance(leaf, CodeBlock):
            wrapper = leaf.build_wrapper(self.inline_parser, text_state, self._copy_label)
            self.containers[-1].children.append(wrapper)
        elif isinstance(leaf, Table):
            self._append_node(leaf.build_wrapper(), text_state)
        elif leaf:
            self._close_paragraph(leaf, text_state)
        if len(self.containers) == 1:
            self._direction_sample = ""

    def _close_paragraph(self, paragraph: Paragraph, text_state: TextState) -> None:
        text, parent = "\n".join(paragraph.lines), self.containers[-1]
        if text.startswith("["):
            text = self.inline_parser.extract_definitions(text, text_state)
        children = self.inline_parser.parse_text(text, text_state)
        if paragraph.tag == "p" and isinstance(parent, ListItem) and not parent.child_count:
            parent.children += parent.wrap_first_paragraph(children)
        elif children or paragraph.tag != "p":
            self._append_node(Node(paragraph.tag, "", children), text_state)

    def _append_node(self, node: Node, text_state: TextState) -> None:
        # `dir=auto` ignores descendants that have a `dir`, so only top-level blocks get one.
        if len(self.containers) == 1:
            node = node._replace(attributes=node.attributes + self._get_dir_attribute(text_state))
            self._direction_sample = ""
        self.containers[-1].children.append(node)

    def _get_dir_attribute(self, text_state: TextState) -> str:
        if not self.inline_parser.has_rtl:
            return ' dir="auto"'
        sample = self._direction_sample
        if text_state is TextState.STREAMING and len(sample) > 32:
            # A direction change replaces the block, so allow one only when the length doubles.
            sample = sample[: 2 ** (len(sample).bit_length() - 1)]
        return bidi.format_dir_attribute(sample)
