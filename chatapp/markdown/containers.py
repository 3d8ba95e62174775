"""Container blocks: the root, block quotes, footnotes, lists and list items."""

from typing import Self

from .line import Line
from .tree import Children, Node, extend_children, format_attribute, render_html

# Up to this many children stay as nodes, so that a short list can still be converted to a sum.
MAX_UNPRUNED_CHILDREN = 8


class Container:
    """An open element that collects closed children."""

    def __init__(self, tag: str, attributes: str = "") -> None:
        self.tag, self.attributes = tag, attributes
        self.children: Children = []
        self._pruned_html: list[str] = []

    @property
    def child_count(self) -> int:
        """The number of children, including pruned ones."""
        return len(self._pruned_html) + len(self.children)

    def copy(self) -> Self:
        clone = object.__new__(type(self))
        clone.__dict__ = {**self.__dict__, "children": self.children.copy()}
        return clone

    def match_continuation(self, line: Line) -> bool:
        """Return whether `line` continues this block. If so, consume its marker or indent."""
        return True

    def prune_children(self) -> None:
        """Replace the children, which the client has, by their HTML, so that diffs skip them."""
        if self.child_count > MAX_UNPRUNED_CHILDREN:
            self._pruned_html += [render_html([child]) for child in self.children]
            self.children = []

    def to_node(self) -> Node:
        return Node(
            self.tag, self.attributes, self.children, len(self._pruned_html), self._pruned_html
        )


class BlockQuote(Container):
    def __init__(self) -> None:
        super().__init__("blockquote")

    def match_continuation(self, line: Line) -> bool:
        return line.skip_quote_marker()


class Footnote(Container):
    """A footnote's definition. Its later blocks are indented by four columns, like code."""

    def __init__(self) -> None:
        super().__init__("div", ' class="footnote"')

    def match_continuation(self, line: Line) -> bool:
        if line.content and line.indent < 4:
            return False
        line.skip_columns(min(4, line.indent))
        return True


class ListBlock(Container):
    """A list. It stays open until a block other than one of its items is added."""

    def __init__(self, marker: str, start_number: int | None) -> None:
        attributes = "" if start_number in (None, 1) else format_attribute("start", start_number)
        super().__init__("ul" if start_number is None else "ol", attributes)
        self.marker = marker
        # The last item's number, in the markdown source and as the browser displays it.
        self._source_number = start_number
        self._displayed_number = (start_number or 0) - 1

    def advance_numbering(self, number: int | None) -> str:
        """Record the source `number` of the next item, and return that item's attributes.

        Items count up even if all are written as `1.`. Any other gap is displayed as written.
        """
        if number is None:
            return ""
        is_gap = number not in (self._source_number, self._displayed_number + 1)
        self._source_number = number
        self._displayed_number = number if is_gap else self._displayed_number + 1
        value_attribute = format_attribute("value", number) if is_gap else ""
        return value_attribute + (' class="long-number"' if self._displayed_number > 99 else "")

    def convert_to_sum(self) -> None:
        """Prepend the bullet to each item's text, as an arithmetic sign."""
        self.attributes = ' class="sum"'
        for index, item in enumerate(self.children):
            if isinstance(item, Node) and not item.pruned_count:
                item_children: Children = [f"{self.marker} "]
                extend_children(item_children, item.children)
                self.children[index] = item._replace(children=item_children)


class ListItem(Container):
    """A list item. `is_checked` is None unless it is a task list item."""

    def __init__(self, attributes: str, indent: int, is_checked: bool | None) -> None:
        super().__init__("li", attributes if is_checked is None else ' class="task"')
        self._indent, self._is_checked = indent, is_checked
        self.is_blank = False  # True while the item consists only of its marker.

    def match_continuation(self, line: Line) -> bool:
        if line.indent < self._indent if line.content else self.is_blank:
            return False
        line.skip_columns(min(self._indent, line.indent))
        self.is_blank = False
        return True

    def wrap_first_paragraph(self, children: Children) -> Children:
        """Return the first paragraph's `children`, in a checkbox label if the item is a task.

        They are never wrapped in a `<p>`, so that a later blank line does not change them.
        """
        if self._is_checked is None:
            return children
        checkbox = Node("input", ' type="checkbox" disabled' + " checked" * self._is_checked, [])
        return [Node("label", "", [checkbox, *children])]
