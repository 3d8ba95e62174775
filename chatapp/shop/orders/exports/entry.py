"""Parsed orders, and their in-memory serialization.

A hundred thousand live objects would stall the worker at every full garbage collection. The
collector does not track bytes, so orders stay serialized until they are looked up.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import msgspec

from chatapp.concurrency import iterate_cooperatively

from ..order import Item, Order, Shipment
from .totals import TotalsChecker

DUPLICATE_ORDER_MESSAGE = "is in the file twice; remove the older copy of the order"


class Entry(NamedTuple):
    """An order, with its timestamp for sorting and its raw status for reporting unknown ones."""

    order: Order
    placed_at: datetime
    exported_status: str
    has_contradicted_items: bool = False  # Its totals contradict its rows, so it has no items.


def encode_line(value: object) -> bytes:
    """Encode `value` as a line of JSON, so that encoded values can be concatenated."""
    return msgspec.json.encode(value) + b"\n"


decode_entries = msgspec.json.Decoder(Entry).decode_lines
_decode_rows = msgspec.json.Decoder(tuple[Item | None, tuple[Shipment, ...]]).decode_lines


def attach_items(order: Order, items: list[Item]) -> Order:
    """Return `order` with `items`. If an item has no name, keep only the counts."""
    order = replace(order, items=tuple(items))
    return order if all(item.name for item in items) else replace(order, items=None)


class OrderAccumulator:
    """Collects orders that have one row per item.

    Sorting in a spreadsheet scatters an order's rows, so no order is complete until the file ends.
    """

    def __init__(self) -> None:
        self.base_entries: dict[str, bytes] = {}  # Encoded, without items or shipments.
        self.totals = TotalsChecker()
        self._rows: defaultdict[str, bytearray] = defaultdict(bytearray)

    def add_row(self, key: str, item: Item | None, shipments: tuple[Shipment, ...]) -> None:
        """Add one row's `item` and `shipments` to the order `key`."""
        self._rows[key] += encode_line((item, shipments))

    def drain_entries(self) -> Iterator[Entry]:
        """Remove and yield each order, with the items and shipments of all its rows."""
        for key in iterate_cooperatively(list(self.base_entries)):
            [entry] = decode_entries(self.base_entries.pop(key))
            rows = _decode_rows(self._rows.pop(key))
            order = entry.order
            if self.totals.is_contradicted(key):
                entry = entry._replace(has_contradicted_items=True)
            else:
                order = attach_items(order, [item for item, _ in rows if item])
            shipments = tuple(
                dict.fromkeys(shipment for _, row_shipments in rows for shipment in row_shipments)
            )
            yield entry._replace(order=replace(order, shipments=shipments) if shipments else order)
