"""A CSV reader that detects the encoding, the delimiter and the header line."""

import csv
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

lazy from bs4 import UnicodeDammit  # bs4 is large, and most shops have no export.

from chatapp.concurrency import iterate_cooperatively

from .cells import CellError

MAX_HEADER_LINE = 50

ENCODINGS = ["utf-8", "windows-1252"]  # Tried in order, unless there is a byte-order mark.
MAX_SAMPLE_BYTES = 4_000_000  # Detecting the encoding of a whole large file would block the worker.
NON_ASCII_BYTES = bytes(range(128, 256))

# One order's notes can exceed the default of 128 KB.
csv.field_size_limit(max(csv.field_size_limit(), 2**24))


class ExportError(ValueError):
    """An export is invalid. The message gives the cause and the fix, on one line."""

    def __init__(self, message: str, redacted_message: str | None = None) -> None:
        super().__init__(message)
        # For logs, since a quoted cell may contain personal data.
        self.redacted_message = redacted_message or message


def normalize_column_name(name: str) -> str:
    """Normalize case, underscores and whitespace: "Order_Date " becomes "order date"."""
    return " ".join(name.lower().replace("_", " ").split())


class Table:
    """The rows of a CSV file. Its header is the first line with two of the `header_markers`."""

    def __init__(self, path: Path, header_markers: Collection[str]) -> None:
        self.path = path
        self._header_line, self._delimiter, self._header = self._find_header(header_markers)
        self.columns = [normalize_column_name(name) for name in self._header]
        self._column_indexes: dict[str, int | None] = {}

    def get_column_index(self, column: str) -> int | None:
        """Return the index of `column`, or None. Raise `ExportError` if it is duplicated."""
        if column not in self._column_indexes:
            name = normalize_column_name(column)
            if self.columns.count(name) > 1:
                raise self.build_error(f"two columns are named {column!r}; remove one")
            index = self.columns.index(name) if name in self.columns else None
            self._column_indexes[column] = index
        return self._column_indexes[column]

    def has_column(self, column: str) -> bool:
        return self.get_column_index(column) is not None

    def build_error(self, message: str, line_number: int | None = None) -> ExportError:
        """Build an error that names the file and `line_number`, by default the header's."""
        return ExportError(f"{self.path}, line {line_number or self._header_line}: {message}")

    def __iter__(self) -> Iterator[Row]:
        with self._open_file() as file:
            lines = islice(file, self._header_line, None)
            reader = csv.reader(
                lines, delimiter=self._delimiter, skipinitialspace=True, strict=True
            )
            line_number = self._header_line + 1
            try:
                for cells in iterate_cooperatively(reader):
                    if any(map(str.strip, cells)) and cells != self._header:
                        yield self._build_row(line_number, cells)
                    line_number = self._header_line + reader.line_num + 1
            except csv.Error as error:
                message = f"a quoted cell is cut short or damaged ({error}); export the file again"
                raise self.build_error(message, line_number) from None

    def _build_row(self, line_number: int, cells: list[str]) -> Row:
        if len(cells) != len(self._header):
            raise self.build_error(
                f"the header has {len(self._header)} cells and this row {len(cells)}; "
                "remove the row if it is not an order, or export the file again",
                line_number,
            )
        return Row(self, line_number, cells)

    def _find_header(self, header_markers: Collection[str]) -> tuple[int, str, list[str]]:
        """Return the header's line number, delimiter and cells."""
        markers = set(map(normalize_column_name, header_markers))
        with self._open_file() as file:
            for line_number in range(1, MAX_HEADER_LINE + 1):
                line = file.readline(csv.field_size_limit()).removeprefix("\ufeff")
                for delimiter in ",;\t":
                    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                    if len(markers.intersection(map(normalize_column_name, cells))) >= 2:
                        return line_number, delimiter, cells
        raise ExportError(
            f"{self.path}: no header row of an order export in the first {MAX_HEADER_LINE} lines; "
            "use Shopify's order export or WebToffee's for WooCommerce, with its own column names"
        )

    @cached_property
    def _encoding(self) -> str:
        with self.path.open("rb") as file:
            # The sample must not end inside a multi-byte character.
            sample = file.read(MAX_SAMPLE_BYTES).rstrip(NON_ASCII_BYTES) or b"\n"
        return UnicodeDammit(sample, user_encodings=ENCODINGS).original_encoding or "utf-8"

    @contextmanager
    def _open_file(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self._encoding, newline="") as file:
                yield file
        except UnicodeError:
            message = 'not UTF-8, UTF-16 or Windows-1252 text throughout; save it as "CSV UTF-8"'
            raise ExportError(f"{self.path}: {message}") from None
        except OSError as error:
            message = f"{error.strerror}; name a CSV file that this user can read"
            raise ExportError(f"{self.path}: {message}") from None


@dataclass(slots=True)
class Row:
    """The cells of one row, indexed by column name."""

    table: Table
    line_number: int
    cells: list[str]

    def __getitem__(self, column: str) -> str:
        """Return the stripped cell, or "" if the table has no such column."""
        index = self.table.get_column_index(column)
        return "" if index is None else self.cells[index].strip()

    def parse_cell[T](self, column: str, parse: Callable[..., T], *args: Any) -> T:
        """Return `parse(self[column], *args)`. Convert a `CellError` to an `ExportError`."""
        try:
            return parse(self[column], *args)
        except CellError as error:
            raise self.build_error(column, str(error)) from None

    def build_error(self, column: str, message: str) -> ExportError:
        """Build an error that names the file, the line, `column` and the cell's value."""
        location = f"{self.table.path}, line {self.line_number}: {column}"
        return ExportError(f"{location} {self[column][:60]!r} {message}", f"{location} {message}")
