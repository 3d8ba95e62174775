"""Selection of the orders that a signed-in customer's order list shows."""

from datetime import date, timedelta
from enum import IntEnum

from chatapp.shop.orders.order import Order
from chatapp.shop.orders.source import OrderRecord

DEFAULT_LIST_SIZE = 5
MAX_LIST_SIZE = 10
# Many shops never record a delivery, so a shipped order older than this counts as closed.
MAX_TRANSIT_TIME = timedelta(days=90)


class _Stage(IntEnum):
    """An order's stage of fulfillment, in list order."""

    PENDING = 0
    IN_TRANSIT = 1
    CLOSED = 2


def select_orders(records: list[OrderRecord]) -> list[OrderRecord]:
    """Return up to `MAX_LIST_SIZE` open orders, padded to `DEFAULT_LIST_SIZE` with closed ones.

    Within a stage, the newest order comes first.
    """
    ranked = sorted(records, key=lambda record: record.order.placed_on or date.min, reverse=True)
    ranked.sort(key=lambda record: _get_stage(record.order))
    open_count = sum(_get_stage(record.order) != _Stage.CLOSED for record in ranked)
    return ranked[: min(max(open_count, DEFAULT_LIST_SIZE), MAX_LIST_SIZE)]


def _get_stage(order: Order) -> _Stage:
    if order.status in ("awaiting payment", "on hold", "not shipped yet", "partly shipped"):
        return _Stage.PENDING
    if order.status == "other":
        return _Stage.IN_TRANSIT
    is_old = order.placed_on and order.placed_on < date.today() - MAX_TRANSIT_TIME
    return _Stage.IN_TRANSIT if order.status == "shipped" and not is_old else _Stage.CLOSED
