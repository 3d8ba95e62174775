"""Source text normalization, and a cursor over one line."""

import re

_NUL_OR_SURROGATE = re.compile("[\0\ud800-\udfff]")


def normalize_text(text: str) -> str:
    """Convert line endings to LF, and replace characters that HTML or UTF-8 cannot represent."""
    return _NUL_OR_SURROGATE.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


class Line:
    """A line from which each enclosing container consumes its marker.

    `text` is the unconsumed part: `indent` columns of whitespace, followed by `content`.
    """

    def __init__(self, text: str) -> None:
        self._column = 0
        self._set_text(text)

    def skip_columns(self, column_count: int) -> None:
        """Consume `column_count` columns. The rest of a partially consumed tab becomes spaces."""
        text, end_column = self.text, self._column + column_count
        if "\t" in text[:column_count]:
            while text and self._column < end_column:
                self._column += 4 - self._column % 4 if text[0] == "\t" else 1
                text = text[1:]
            text = " " * (self._column - end_column) + text
        else:
            text = text[column_count:]
        self._column = end_column
        self._set_text(text)

    def skip_quote_marker(self) -> bool:
        """Consume a `>` and one optional space. Return False if there is no marker."""
        if self.indent > 3 or not self.content.startswith(">"):
            return False
        self.skip_columns(self.indent + 1 + self.content.startswith((" ", "\t"), 1))
        return True

    def _set_text(self, text: str) -> None:
        self.text, self.content = text, text.lstrip(" \t")
        self.indent = len(text) - len(self.content)
        if self.indent and "\t" in (whitespace := text[: self.indent]):
            offset = self._column % 4
            self.indent = len((" " * offset + whitespace).expandtabs(4)) - offset
