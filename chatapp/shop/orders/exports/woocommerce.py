"""The WebToffee plugin's WooCommerce export: one row per order, or one row per item."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from html import unescape

import msgspec

from ...money import round_amount
from ..order import Item, Order, Shipment
from ..woocommerce import STATUSES, TRACKING_META_KEY, parse_tracking_items
from . import cells
from .amounts import AmountParser
from .cells import CellError
from .dates import DateParser
from .entry import (
    DUPLICATE_ORDER_MESSAGE,
    Entry,
    OrderAccumulator,
    attach_items,
    decode_entries,
    encode_line,
)
from .table import Row, Table
from .totals import TotalsChecker, sum_known
from .tracking import TrackingParser

REQUIRED_COLUMNS = ("order_number", "order_date", "status", "order_total", "billing_email")

# These "key:value|" cells have no escaping, so the patterns also match the neighbouring keys.
LINE_ITEM = re.compile(
    r"(?:name:)?(.*?)\|product_id:\d*\|(?:.*?\|)??quantity:(-?\d{1,9}(?:\.\d+)?)\|", re.DOTALL
)
REFUND = re.compile(r"amount:(-?\d{1,15}(?:\.\d+)?)\|reason:.*?\|date:[^;|]*(?:;|$)", re.DOTALL)


def parse_entries(table: Table) -> Iterator[Entry]:
    """Yield the orders in `table`, in either layout."""
    if table.has_column("item_quantity"):
        return _parse_item_rows(table)
    return _parse_order_rows(table)


def _parse_order_rows(table: Table) -> Iterator[Entry]:
    date_parser, amount_parser = DateParser(table, "order_date"), AmountParser(table, "order_total")
    tracking_parser = TrackingParser(table)
    item_columns = [column for column in table.columns if re.fullmatch(r"line item \d+", column)]
    item_columns.sort(key=lambda column: int(column.split()[-1]))
    seen_keys: set[str] = set()
    for row in table:
        entry = _parse_base_entry(row, date_parser, amount_parser)
        key = _get_order_key(entry.order)
        if key in seen_keys:
            raise row.build_error("order_number", DUPLICATE_ORDER_MESSAGE)
        seen_keys.add(key)
        order = replace(entry.order, shipments=_parse_shipments(row, tracking_parser) or None)
        if item_columns:
            items = [_parse_line_item(row, column) for column in item_columns if row[column]]
            order = attach_items(order, items)
        yield entry._replace(order=order)


def _parse_item_rows(table: Table) -> Iterator[Entry]:
    """Parse the layout with one row per item, in which every row repeats the order-level cells."""
    date_parser, amount_parser = DateParser(table, "order_date"), AmountParser(table, "order_total")
    tracking_parser, accumulator = TrackingParser(table), OrderAccumulator()
    seen_row_hashes: set[int] = set()
    previous_key = None
    for row in table:
        entry, item = _parse_base_entry(row, date_parser, amount_parser), None
        key, row_hash = _get_order_key(entry.order), hash(tuple(row.cells))
        [first_entry] = decode_entries(accumulator.base_entries.setdefault(key, encode_line(entry)))
        # An order can have two identical rows, but not with another order's rows in between.
        is_duplicate_row = row_hash in seen_row_hashes and key != previous_key
        if first_entry.order != entry.order or is_duplicate_row:
            raise row.build_error("order_number", DUPLICATE_ORDER_MESSAGE)
        seen_row_hashes.add(row_hash)
        previous_key = key
        if row["item_quantity"]:
            quantity = row.parse_cell("item_quantity", cells.parse_quantity)
            item = Item(name=cells.parse_item_name(unescape(row["item_name"])), quantity=quantity)
        accumulator.add_row(key, item, _parse_shipments(row, tracking_parser))
        _record_amounts(accumulator.totals, key, row, amount_parser)
    yield from accumulator.drain_entries()


def _record_amounts(totals: TotalsChecker, key: str, row: Row, amount_parser: AmountParser) -> None:
    """Record the row's item amount, and the bounds that its order-level cells imply."""
    parse = partial(amount_parser.parse_or_nan, row)
    if row["order_subtotal"] and row["item_subtotal"]:  # Both are before discounts and tax.
        subtotal = parse("order_subtotal")
        totals.set_bounds(key, minimum=subtotal, expected=subtotal, maximum=subtotal)
        totals.add_amount(key, parse("item_subtotal"))
        return
    total = parse("order_total")
    charges = [parse(column) for column in ("shipping_total", "fee_total", "tax_total")]
    expected = total - sum_known(*charges)
    # No maximum, since a gift card can lower the total without a column of its own.
    totals.set_bounds(key, minimum=total - sum(charges), expected=expected, maximum=math.nan)
    totals.add_amount(key, parse("item_total"))


def _get_order_key(order: Order) -> str:
    # A shop's numbering can restart, so the number alone is not unique.
    return f"{order.number} {order.placed_on}"


def _parse_base_entry(row: Row, date_parser: DateParser, amount_parser: AmountParser) -> Entry:
    placed_at = row.parse_cell("order_date", date_parser.parse)
    currency = row.parse_cell("order_currency", cells.parse_currency)
    refunded = row.parse_cell("refund_items", _sum_refunds)
    order = Order(
        number=row.parse_cell("order_number", cells.parse_order_number),
        email=cells.parse_email(row["billing_email"]),
        status=STATUSES.get(cells.parse_keyword(row["status"]).removeprefix("wc-"), "other"),
        total=row.parse_cell("order_total", amount_parser.parse, currency),
        currency=currency,
        placed_on=placed_at.date(),
        refunded=round_amount(refunded, currency) if row.table.has_column("refund_items") else None,
    )
    return Entry(order, placed_at, row["status"])


def _parse_line_item(row: Row, column: str) -> Item:
    if not (match := LINE_ITEM.match(row[column])):
        raise row.build_error(column, "has no product_id and quantity; export the file again")
    # The plugin strips plus signs from the name in this cell, so prefer the name's own column.
    name = row[f"Product Item {column.split()[-1]} Name"] or match[1]
    quantity = float(match[2])
    return Item(
        name=cells.parse_item_name(unescape(name)),
        quantity=quantity if quantity % 1 else int(quantity),
    )


def _sum_refunds(text: str) -> Decimal:
    if REFUND.sub("", text):
        raise CellError("is not a list of amount, reason and date; export the file again")
    return sum(map(Decimal, REFUND.findall(text)), Decimal())


def _parse_shipments(row: Row, tracking_parser: TrackingParser) -> tuple[Shipment, ...]:
    try:
        tracking_items = msgspec.json.decode(row[f"meta:{TRACKING_META_KEY}"] or "[]")
    except msgspec.DecodeError:
        tracking_items = []
    return parse_tracking_items(tracking_items) or tracking_parser.parse(row)
