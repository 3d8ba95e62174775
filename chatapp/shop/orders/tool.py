"""The `lookup_order` tool, which has the same checks and card for every order source."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from chatapp.agent.agents import Agent
from chatapp.errors import ToolError
from chatapp.shop.errors import reraise_as_tool_error
from chatapp.shop.orders.authorization import (
    authorize_order,
    build_not_found_error,
    find_account_orders,
)
from chatapp.shop.orders.listing import select_orders
from chatapp.shop.orders.order import Order, normalize_order_number
from chatapp.shop.orders.source import OrderRecord, OrderSearchResult, OrderSource
from chatapp.shop.parallel import map_concurrently
from chatapp.tools.context import Context

# These keep the output within the size limit of a tool result.
MAX_ITEMS_PER_ORDER = 100
MAX_ITEMS_PER_LISTED_ORDER = 10


@dataclass(frozen=True)
class OrderList:
    """Some of a customer's orders. The field names are stored, and read by the model."""

    orders: list[Order]
    more: bool  # The customer has orders that are not in this list.
    only_last_days: int | None  # The shop hides orders older than this.


def add_orders(agent: Agent, orders_of: Callable[[str], Iterable[Order]]) -> None:
    """Register `lookup_order` on `agent`.

    `orders_of` takes a lower-case email address and returns the orders placed with it.
    """

    def search_by_email(email: str) -> OrderSearchResult:
        return OrderSearchResult([OrderRecord(order) for order in orders_of(email)])

    add_order_source(agent, OrderSource(search_by_email))


def add_order_source(agent: Agent, source: OrderSource) -> None:
    """Register `lookup_order` on `agent`, backed by `source`."""

    def get_status_text(ctx: Context, order_id: str | None) -> str:
        if not order_id:
            return ctx.text("orders_lookup")
        return ctx.text("order_lookup", number=order_id.strip().removeprefix("#"))

    @agent.tool(card="chatapp/cards/orders.html", status=get_status_text, read_only=True)
    def lookup_order(
        ctx: Context, order_id: str | None = None, email: str | None = None
    ) -> Order | OrderList:
        """Look up an order's status, items, tracking and delivery estimate. Null is not known.

        Args:
            order_id: The order number or confirmation number. Leave it out to list a signed-in
                customer's open and recent orders.
            email: The email address on the order. Ask a guest for it. Ask a signed-in customer
                only if this tool tells you to.
        """
        with reraise_as_tool_error(ctx):
            if not normalize_order_number(order_id or ""):
                return _list_account_orders(ctx, source)
            record = authorize_order(ctx, source, order_id, email).record
            return _load_truncated_order(record, MAX_ITEMS_PER_ORDER)


def _list_account_orders(ctx: Context, source: OrderSource) -> OrderList:
    result = find_account_orders(ctx, source)
    if result is None:
        raise ToolError(ctx.text("order_needs_details"))
    if not result.records:
        if result.window_days:
            raise ToolError(ctx.text("no_recent_orders", days=result.window_days))
        if result.is_from_export:
            raise build_not_found_error(ctx, result)
        raise ToolError(ctx.text("order_needs_details" if result.is_truncated else "no_orders"))
    records = select_orders(result.records)
    load_order = partial(_load_truncated_order, max_items=MAX_ITEMS_PER_LISTED_ORDER)
    return OrderList(
        orders=map_concurrently(load_order, records),
        more=result.is_truncated or len(records) < len(result.records),
        only_last_days=result.window_days,
    )


def _load_truncated_order(record: OrderRecord, max_items: int) -> Order:
    """Load the order and keep its first `max_items` items. Its counts still cover all items."""
    order = record.load_order()
    if order.items and len(order.items) > max_items:
        return replace(order, items=order.items[:max_items], more_items=True)
    return order
