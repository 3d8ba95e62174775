"""The ownership check that every tool runs before it reads or changes an order."""

import re
from dataclasses import dataclass
from functools import partial

from chatapp.conversations.text import MAX_EMAIL_LENGTH, normalize_email
from chatapp.errors import ToolError
from chatapp.shop.orders.order import normalize_order_email, normalize_order_number
from chatapp.shop.orders.source import OrderRecord, OrderSearchResult, OrderSource
from chatapp.tools.context import Context

MAX_FAILED_ATTEMPTS_PER_HOUR = 5
# Part of the stored counter keys. All order tools share it, so another tool adds no attempts.
ATTEMPT_LIMIT_NAME = "lookup_order"


@dataclass(frozen=True)
class AuthorizedOrder:
    """An order that the caller may access, and how they proved ownership."""

    record: OrderRecord
    # False if the proof was only the order's number and email, also for a signed-in caller.
    is_on_account: bool


def authorize_order(
    ctx: Context, source: OrderSource, order_id: str | None, email: str | None
) -> AuthorizedOrder:
    """Return the order `order_id` if the caller of `ctx` owns it.

    A signed-in customer owns the orders on their account. A guest must supply the order's `email`,
    and their failed attempts are rate limited. Both arguments are untrusted model input.

    Raise `ToolError` if an argument is missing, no order matches or the attempt limit is reached.
    Raise `ShopError` if a request fails, which does not count as an attempt.
    """
    if not order_id or not normalize_order_number(order_id):
        raise ToolError(ctx.text("order_needs_details"))
    email = normalize_email(email or "")  # Japanese and Chinese keyboards type full-width letters.
    account_orders = find_account_orders(ctx, source)
    if account_orders is not None:
        if record := account_orders.find_by_number(order_id):
            return AuthorizedOrder(record, is_on_account=True)
        # An order from a guest checkout is not on the account, and needs a guest's proof.
        account_email = normalize_order_email(ctx.customer.email)
        if account_email and not (source.search_by_customer_id and email == account_email):
            raise build_not_found_error(ctx, account_orders)
    return AuthorizedOrder(_authorize_guest(ctx, source, order_id, email), is_on_account=False)


def find_account_orders(ctx: Context, source: OrderSource) -> OrderSearchResult | None:
    """Return the orders on the caller's account, or None if the caller has no proven account.

    On a platform, an email alone is no proof, since the shop may not have verified it. Nor is an
    id without the platform's prefix, which may come from the host app's own user table.
    """
    if not ctx.signed_in:
        return None
    email = normalize_order_email(ctx.customer.email)
    if not source.search_by_customer_id:
        return source.find_by_email(email) if email else None
    customer_id = ctx.customer.id.removeprefix(source.customer_id_prefix)
    has_prefix = customer_id != ctx.customer.id
    # WooCommerce gives every guest the id 0, so that id is not an account.
    if not (re.fullmatch("[1-9][0-9]{0,19}", customer_id) and (has_prefix or email)):
        return None
    result = source.search_by_customer_id(customer_id).filter_by_customer_id(customer_id)
    if has_prefix:
        return result
    result = result.filter_by_email(email)
    return result if result.records else None


def build_not_found_error(ctx: Context, result: OrderSearchResult) -> ToolError:
    """Build the error for an order not in `result`, the same for a wrong number or email."""
    if result.is_truncated:
        return ToolError(ctx.text("order_not_in_latest"))
    if result.window_days:
        return ToolError(ctx.text("order_not_recent", days=result.window_days))
    if result.is_from_export:
        return ToolError(f"{ctx.text('order_not_found')} {ctx.text('orders_may_be_missing')}")
    return ToolError(ctx.text("order_not_found"))


def _authorize_guest(ctx: Context, source: OrderSource, order_id: str, email: str) -> OrderRecord:
    # Deliberately looser than `is_email`: the shop decides which addresses an order can have.
    if "@" not in email or len(email) > MAX_EMAIL_LENGTH:
        raise ToolError(ctx.text("order_needs_details"))
    limit_attempts = partial(
        ctx.limited_tries, ATTEMPT_LIMIT_NAME, MAX_FAILED_ATTEMPTS_PER_HOUR, target=email
    )
    with limit_attempts():
        pass  # Reject a caller who is over the limit before sending a request to the shop.
    # Search outside the block, so that a `ShopError` does not count as a failed attempt.
    result = source.find_by_email(email)
    with limit_attempts():
        if record := result.find_by_number(order_id):
            return record
        raise build_not_found_error(ctx, result)
