"""Shopify's order export: one row per line item, one of which has the order-level cells."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..order import Item, Order, Status
from . import cells
from .amounts import AmountParser
from .cells import CellError
from .dates import DateParser
from .entry import DUPLICATE_ORDER_MESSAGE, Entry, OrderAccumulator, encode_line
from .table import Row, Table
from .totals import sum_known
from .tracking import TrackingParser

REQUIRED_COLUMNS = (
    "Name",
    "Email",
    "Financial Status",
    "Fulfillment Status",
    "Total",
    "Created at",
    "Cancelled at",
    "Lineitem quantity",
)


def parse_entries(table: Table) -> Iterator[Entry]:
    """Yield the orders in `table`. Order-level cells come from the first row that has a Total."""
    date_parser, amount_parser = DateParser(table, "Created at"), AmountParser(table, "Total")
    tracking_parser, accumulator = TrackingParser(table), OrderAccumulator()
    lines_without_total: dict[str, int] = {}  # By order number, until its Total is read.
    shippable_numbers: set[str] = set()
    previous_number = None
    for row in table:
        number = row.parse_cell("Name", cells.parse_order_number)
        if number in accumulator.base_entries:
            if row["Total"] and number != previous_number:
                raise row.build_error("Name", DUPLICATE_ORDER_MESSAGE)
        elif row["Total"]:
            entry = _parse_base_entry(row, number, date_parser, amount_parser)
            accumulator.base_entries[number] = encode_line(entry)
            accumulator.totals.set_bounds(number, **_calculate_bounds(row, amount_parser))
            lines_without_total.pop(number, None)
        else:
            lines_without_total[number] = row.line_number
        item = _parse_item(row)
        if item and row.parse_cell("Lineitem requires shipping", cells.parse_boolean, True):
            shippable_numbers.add(number)
        accumulator.add_row(number, item, tracking_parser.parse(row))
        price = amount_parser.parse_or_nan(row, "Lineitem price")
        discount = sum_known(amount_parser.parse_or_nan(row, "Lineitem discount"))
        accumulator.totals.add_amount(number, item.quantity * price if item else 0, discount)
        previous_number = number
    if lines_without_total:
        message = "no row of this order has a Total; export the file again"
        raise table.build_error(message, min(lines_without_total.values()))

    for entry in accumulator.drain_entries():
        may_ship = entry.order.number in shippable_numbers or entry.has_contradicted_items
        if entry.order.status == "shipped" and not may_ship:
            entry = entry._replace(order=replace(entry.order, status="completed"))
        yield entry


def _calculate_bounds(row: Row, amount_parser: AmountParser) -> dict[str, float]:
    """Return the bounds of the order's summed line prices, which are before discounts."""
    parse = partial(amount_parser.parse_or_nan, row)
    total, subtotal, discount = parse("Total"), parse("Subtotal"), parse("Discount Amount")
    charges = sum_known(parse("Shipping"), parse("Taxes"))
    if math.isnan(subtotal):
        return {"minimum": math.nan, "expected": total - charges, "maximum": math.nan}
    # A discount on shipping lowers Total, but not Subtotal.
    shipping_discount = max(0, subtotal + charges - total)
    return {
        "minimum": subtotal,
        "expected": subtotal + max(0, sum_known(discount) - shipping_discount),
        "maximum": subtotal + discount + sum_known(parse("Taxes"), parse("Refunded Amount")),
    }


def _parse_item(row: Row) -> Item | None:
    if not row["Lineitem quantity"]:
        return None
    name = cells.parse_item_name(row["Lineitem name"])
    return Item(name=name, quantity=row.parse_cell("Lineitem quantity", cells.parse_integer))


def _parse_base_entry(
    row: Row, number: str, date_parser: DateParser, amount_parser: AmountParser
) -> Entry:
    placed_at = row.parse_cell("Created at", date_parser.parse)
    currency = row.parse_cell("Currency", cells.parse_currency)
    refunded = None
    if row["Refunded Amount"]:
        refunded = row.parse_cell("Refunded Amount", amount_parser.parse, currency)
    order = Order(
        number=number,
        email=cells.parse_email(row["Email"]),
        status=_derive_status(row),
        total=row.parse_cell("Total", amount_parser.parse, currency),
        currency=currency,
        placed_on=placed_at.date(),
        refunded=refunded,
    )
    return Entry(order, placed_at, row["Fulfillment Status"])


def _derive_status(row: Row) -> Status:
    if row.parse_cell("Cancelled at", _has_date):
        return "cancelled"
    financial_status = cells.parse_keyword(row["Financial Status"])
    match financial_status, cells.parse_keyword(row["Fulfillment Status"]):
        case "refunded", _:
            return "refunded"
        case _, "fulfilled":
            return "completed" if cells.parse_keyword(row["Source"]) == "pos" else "shipped"
        case _, "partial":
            return "partly shipped"
        case "voided" | "expired", _:
            return "payment failed"
        case "pending", _:
            return "awaiting payment"
        case _, "unfulfilled":
            return "not shipped yet"
    return "other"


def _has_date(text: str) -> bool:
    # A placeholder such as "-", "0" or "N/A" must not mark an order as cancelled.
    if text and sum(map(str.isdigit, text)) < 3:
        raise CellError("is not a date; leave it empty unless the order was cancelled")
    return bool(text)
