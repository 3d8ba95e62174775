"""Leaf blocks: paragraphs, headings, code blocks and tables."""

import re

from .containers import Container
from .highlight import highlight_code
from .inline_parser import InlineParser
from .line import Line
from .text_state import TextState
from .tree import Children, Node, escape_html, format_attribute

# Code is split into chunks, so that an append makes the browser lay out only the last chunk.
MAX_CODE_CHUNK_LINES = 16

_CODE_CHUNK = re.compile(rf"(?:.*\n|.+){{1,{MAX_CODE_CHUNK_LINES}}}")
_LANGUAGE = re.compile(r"\s*([\w+#.-]{1,24})(?![\w+#.-])")
_UNESCAPED_PIPE = re.compile(r"(?<!\\)\|")
_DELIMITER_CELL = re.compile(r"\s*(:?)-+(:?)\s*")
_ALIGN_ATTRIBUTES = frozendict(
    {
        ("", ""): "",
        (":", ""): ' align="left"',
        ("", ":"): ' align="right"',
        (":", ":"): ' align="center"',
    }
)


class Paragraph:
    """The lines of a paragraph, or of a heading if `tag` is `h1` to `h6`."""

    def __init__(self, lines: list[str], tag: str = "p") -> None:
        self.lines, self.tag = lines, tag

    def copy(self) -> Paragraph:
        return Paragraph(self.lines.copy(), self.tag)


class CodeBlock(Container):
    """A fenced code block, or an indented one if `fence` is empty. Its children are line chunks."""

    def __init__(self, indent: int, fence: str = "", info_string: str = "") -> None:
        super().__init__("code")
        self.fence = fence
        self._indent = indent
        self._language = match[1] if (match := _LANGUAGE.match(info_string)) else ""
        self._full_chunks: tuple[str, ...] = ()
        self._last_chunk = ""
        self._pending_blank_lines = ""  # Part of an indented block only if more code follows.

    def match_continuation(self, line: Line) -> bool:
        return bool(self.fence) or line.indent >= 4 or not line.content

    def is_closing_fence(self, line: Line) -> bool:
        if not self.fence or line.indent > 3 or not line.content.startswith(self.fence):
            return False
        return not line.content.rstrip().lstrip(self.fence[0])

    def add_line(self, line: Line, newline: str) -> None:
        if self._indent:
            line.skip_columns(min(self._indent, line.indent))
        if not self.fence and not line.content:
            self._pending_blank_lines += line.text + newline
            return
        self._last_chunk += self._pending_blank_lines + line.text + newline
        self._pending_blank_lines = ""
        if self._last_chunk.count("\n") + (not newline) > MAX_CODE_CHUNK_LINES:
            *full_chunks, self._last_chunk = _CODE_CHUNK.findall(self._last_chunk)
            self._full_chunks += tuple(full_chunks)
            self.children += _wrap_in_spans([escape_html(chunk) for chunk in full_chunks])

    def build_wrapper(
        self, inline_parser: InlineParser, text_state: TextState, copy_label: str
    ) -> Node:
        """Return a `<div>` with the copy button and the code, highlighted unless `STREAMING`."""
        if text_state is not TextState.STREAMING and (
            html := highlight_code(
                "".join(self._full_chunks) + self._last_chunk, self._language, inline_parser.budget
            )
        ):
            code = Node("code", ' class="highlighted"', _wrap_in_spans(_CODE_CHUNK.findall(html)))
        else:
            self.children += _wrap_in_spans([escape_html(self._last_chunk)])
            code = self.to_node()
        language = format_attribute("data-language", self._language) if self._language else ""
        aria_label = format_attribute("aria-label", copy_label)
        button = Node("button", f' type="button" class="copy"{aria_label}', [])
        content: Children = [button, Node("pre", ' tabindex="0"', [code])]
        return Node("div", f' class="code"{language}', content)


def _wrap_in_spans(chunks: list[str]) -> Children:
    return [Node("span", "", [chunk]) for chunk in chunks if chunk]


class Table(Container):
    """A table. Its children are the body rows."""

    def __init__(
        self,
        header_row: str,
        column_attributes: list[str],
        inline_parser: InlineParser,
        text_state: TextState,
    ) -> None:
        super().__init__("tbody")
        self._column_attributes = column_attributes
        cells = self._parse_cells("th", header_row, inline_parser, text_state)
        # An empty cell, such as the top left corner, is not a header, so it becomes a <td>.
        row: Children = [cell if cell.children else Node("td", "", []) for cell in cells]
        self._head = Node("thead", "", [Node("tr", "", row)])

    def add_row(self, line: str, inline_parser: InlineParser, text_state: TextState) -> None:
        row: Children = [*self._parse_cells("td", line, inline_parser, text_state)]
        missing_columns = self._column_attributes[len(row) :]
        if (
            missing_columns
            and text_state is not TextState.STREAMING
            and inline_parser.budget.try_consume_steps(len(missing_columns))
        ):
            row += [Node("td", attributes, []) for attributes in missing_columns]
        self.children.append(Node("tr", "", row))

    def build_wrapper(self) -> Node:
        """Return a scrollable `<div>` that contains the table."""
        sections: Children = [self._head, self.to_node()] if self.child_count else [self._head]
        return Node("div", ' class="table" tabindex="0"', [Node("table", "", sections)])

    def _parse_cells(
        self, tag: str, line: str, inline_parser: InlineParser, text_state: TextState
    ) -> list[Node]:
        """Parse the cells in `line`. Keep those beyond the header's count, except empty ones."""
        *closed_cells, last_cell = _UNESCAPED_PIPE.split(line.removeprefix("|"))
        contents = [
            inline_parser.parse_text(_unescape_cell(cell), TextState.COMPLETE, in_cell=True)
            for cell in closed_cells
        ]
        if text := _unescape_cell(last_cell):
            contents.append(inline_parser.parse_text(text, text_state, in_cell=True))
        while len(contents) > len(self._column_attributes) and not contents[-1]:
            contents.pop()
            inline_parser.ends_in_text = False
        attributes = self._column_attributes + [""] * (len(contents) - len(self._column_attributes))
        return [Node(tag, *cell) for cell in zip(attributes, contents, strict=False)]


def _unescape_cell(source: str) -> str:
    return source.lstrip(" \t").replace("\\|", "|")


def split_row(line: str) -> list[str]:
    """Return the source of each cell in the table row `line`."""
    cells = _UNESCAPED_PIPE.split(line.rstrip().removeprefix("|"))
    return cells if cells[-1] else cells[:-1]


def parse_delimiter_row(header_row: str, delimiter_row: str) -> list[str]:
    """Return each column's cell attributes, or `[]` if the two rows do not start a table."""
    if "|" not in header_row or len(delimiter_row.rstrip()) < 2:
        return []
    matches = [_DELIMITER_CELL.fullmatch(cell) for cell in split_row(delimiter_row)]
    attributes = [_ALIGN_ATTRIBUTES[match[1], match[2]] for match in matches if match]
    return attributes if len(attributes) == len(matches) == len(split_row(header_row)) else []
