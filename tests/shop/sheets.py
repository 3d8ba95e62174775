"""The sample exports as editable spreadsheets, and functions that parse a saved one."""

import csv
import json
from itertools import zip_longest
from pathlib import Path

import pytest

from chatapp.shop.orders.exports import ExportError
from chatapp.shop.orders.exports.snapshot import Snapshot, parse_export

SAMPLES = Path(__file__).parent / "samples"
SHOPIFY, WOOCOMMERCE = "shopify-export.csv", "woocommerce-export.csv"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))


class Sheet:
    """The sample export `filename`. The editing methods return `self`, for chaining."""

    def __init__(self, filename):
        with (SAMPLES / filename).open(encoding="utf-8-sig", newline="") as file:
            self.header, *self.rows = csv.reader(file)
        self.preamble = []  # Rows above the header.

    def set_cell(self, column, value, row=0):
        self.rows[row][self.header.index(column)] = value
        return self

    def add_column(self, column, *values):
        self.header.append(column)
        for row, value in zip_longest(self.rows, values, fillvalue=""):
            row.append(value)
        return self

    def map_column(self, column, function):
        """Apply `function` to the non-empty cells of `column`."""
        index = self.header.index(column)
        for row in self.rows:
            row[index] = row[index] and function(row[index])
        return self

    def select_rows(self, *indexes):
        """Replace the rows with copies of those at `indexes`, which may repeat."""
        self.rows = [list(self.rows[index]) for index in indexes]
        return self

    def drop_column(self, column):
        index = self.header.index(column)
        for row in (self.header, *self.rows):
            del row[index]
        return self

    def save(self, path, encoding="utf-8", **dialect):
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows([*self.preamble, self.header, *self.rows])
        return path


def parse_orders(path):
    _, entries = parse_export(path)
    return [entry.order for entry in entries]


def get_export_error(path):
    """Return the `ExportError` message for `path`, asserting that it is one line and names it."""
    with pytest.raises(ExportError) as exc_info:
        Snapshot(path)
    message = str(exc_info.value)
    assert message.startswith(str(path)) and "\n" not in message
    return message
