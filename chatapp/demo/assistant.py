"""The demo shop's tools and agents. Claude and the scripted model use the same ones."""

import time
from collections.abc import Callable
from urllib.parse import urlsplit

from chatapp import Agent, Chat, Context, ToolError
from chatapp.demo.catalog import get_products
from chatapp.demo.messages import translate
from chatapp.demo.orders import OrderRepository
from chatapp.shop import Order, add_orders
from chatapp.shop.products import ProductList

INSTRUCTIONS = "You help the customers of Fernhill Outfitters, a shop for outdoor gear."


def add_tools(chat: Chat, orders: OrderRepository) -> None:
    """Register the tools on `chat`, and a second agent that handles returns."""
    returns_agent = chat.agent(
        "returns",
        description="Returning or exchanging something that was delivered",
        instructions="You handle returns. Anything unused can come back within 30 days.",
    )
    add_orders(chat, orders.find_by_email)
    add_orders(returns_agent, orders.find_by_email)
    _add_cancel_tool(chat, orders)
    _add_return_tool(returns_agent, orders)

    @chat.tool(
        card="chatapp/cards/products.html",
        status=_create_status_callback("searching"),
        read_only=True,
    )
    def search_products(ctx: Context, query: str = "") -> ProductList:
        """Find the shop's products, with prices and sizes. The customer sees them as cards.

        Args:
            query: "tent", "boots" or "pack", or "this" for the product on the customer's page.
                Leave it out to list them all.
        """
        products = get_products(ctx.locale)
        if query != "this":
            return ProductList(
                [product for slug, product in products.items() if query.lower() in slug]
            )
        path = urlsplit(ctx.page.url).path if ctx.page else None
        if matches := [product for product in products.values() if product.url == path]:
            return ProductList(matches)
        raise ToolError(ctx.text("product_which"))

    @chat.client_tool(status=_create_status_callback("reading_cart"), read_only=True)
    def get_cart() -> None:
        """What is in the customer's cart now."""


def _add_cancel_tool(agent: Agent, orders: OrderRepository) -> None:
    def build_approval_prompt(ctx: Context, order_id: str) -> str:
        """Return the approval prompt. Raising `ToolError` here skips the approval."""
        order = _get_order(ctx, orders, order_id, "not shipped yet", "cannot_cancel")
        total = ctx.text.money(order.total or 0, order.currency)
        return translate(ctx.locale, "approve_cancel", number=order.number, total=total)

    @agent.tool(
        approval=build_approval_prompt,
        card="chatapp/cards/orders.html",
        status=_create_status_callback("cancelling"),
    )
    def cancel_order(ctx: Context, order_id: str) -> Order:
        """Cancel an order that has not shipped, and refund it."""
        order = _get_order(ctx, orders, order_id, "not shipped yet", "cannot_cancel")
        if not orders.try_record_action("cancelled", order, ctx.call_id):
            raise ToolError(translate(ctx.locale, "already_cancelled", number=order.number))
        for key in ("telling_warehouse", "refunding"):
            ctx.progress(translate(ctx.locale, key))
            time.sleep(0.8)
        return _get_order(ctx, orders, order_id, "cancelled", "cannot_cancel")


def _add_return_tool(agent: Agent, orders: OrderRepository) -> None:
    def build_approval_prompt(ctx: Context, order_id: str) -> str:
        order = _get_order(ctx, orders, order_id, "delivered", "cannot_return")
        if orders.has_action("returned", order):
            raise ToolError(translate(ctx.locale, "already_returned", number=order.number))
        return translate(ctx.locale, "approve_return", number=order.number)

    @agent.tool(approval=build_approval_prompt, status=_create_status_callback("returning"))
    def start_return(ctx: Context, order_id: str) -> dict[str, str]:
        """Start the return of a delivered order."""
        order = _get_order(ctx, orders, order_id, "delivered", "cannot_return")
        if not orders.try_record_action("returned", order, ctx.call_id):
            raise ToolError(translate(ctx.locale, "already_returned", number=order.number))
        return {"return_code": f"R-{order.number}"}


def _get_order(
    ctx: Context, orders: OrderRepository, order_id: str, expected_status: str, error_key: str
) -> Order:
    """Return the customer's order `order_id`.

    Raise `ToolError` if it does not exist, or with the message `error_key` if its status is not
    `expected_status`.
    """
    for order in orders.find_by_email(ctx.customer.email or ""):
        if order.number == order_id.strip().removeprefix("#"):
            if order.status == expected_status:
                return order
            key = "already_cancelled" if order.status == "cancelled" else error_key
            raise ToolError(translate(ctx.locale, key, number=order.number))
    raise ToolError(ctx.text("order_not_found"))


def _create_status_callback(key: str) -> Callable[[Context], str]:
    def get_status(ctx: Context) -> str:
        return translate(ctx.locale, key)

    return get_status
