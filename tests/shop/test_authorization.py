"""`authorize_order`, called from a tool other than `lookup_order`."""

import json

import pytest

from chatapp import Context
from chatapp.shop import Order
from chatapp.shop.errors import ShopError, reraise_as_tool_error
from chatapp.shop.orders.authorization import MAX_FAILED_ATTEMPTS_PER_HOUR, authorize_order
from chatapp.shop.orders.source import OrderRecord, OrderSearchResult, OrderSource
from chatapp.shop.orders.tool import add_order_source
from chatapp.testing import ToolCall

EMAIL, OTHER_EMAIL = "maya@example.com", "sam@example.com"
ACCOUNT_ORDER, GUEST_ORDER, OTHER_ORDER = "1001", "1002", "1003"
NOT_FOUND_MESSAGE = "No order matches those details."


class FakeBackend:
    """Returns every order for any search, so that only the authorization filters them."""

    def __init__(self):
        self.search_count, self.is_down = 0, False

    def search(self, _):
        self.search_count += 1
        if self.is_down:
            raise ShopError("The backend is down.")
        rows = [
            (ACCOUNT_ORDER, EMAIL, "7"),
            (GUEST_ORDER, EMAIL, "0"),
            (OTHER_ORDER, OTHER_EMAIL, "8"),
        ]
        return OrderSearchResult(
            [
                OrderRecord(Order(number=number, email=email, status="shipped"), customer_id)
                for number, email, customer_id in rows
            ]
        )


@pytest.fixture
def backend():
    return FakeBackend()


@pytest.fixture
def source(backend):
    return OrderSource(backend.search, backend.search, "shop:")


@pytest.fixture
def authorize(chat, claude, source):
    """Return a function that returns `[number, is_on_account]`, or the error message."""
    add_order_source(chat, source)

    @chat.tool
    def change_order(ctx: Context, order_id: str | None, email: str | None) -> list[str | bool]:
        """Change an order."""
        with reraise_as_tool_error(ctx):
            authorized = authorize_order(ctx, source, order_id, email)
        return [authorized.record.order.number, authorized.is_on_account]

    def authorize(customer, order_id, email=None, tool_name="change_order"):
        claude.reply(ToolCall(tool_name, {"order_id": order_id, "email": email}))
        claude.reply("Done.")
        customer.ask()
        [result] = claude.requests[-1].results
        return result["content"] if result.get("is_error") else json.loads(result["content"])

    return authorize


def test_guest_is_authorized_by_number_and_email(authorize, customer):
    assert authorize(customer, " #1001", " ＭＡＹＡ@example.com") == [ACCOUNT_ORDER, False]


def test_wrong_number_and_wrong_email_get_same_error(authorize, customer):
    assert authorize(customer, "9999", EMAIL) == NOT_FOUND_MESSAGE
    assert authorize(customer, OTHER_ORDER, EMAIL) == NOT_FOUND_MESSAGE
    assert authorize(customer, ACCOUNT_ORDER, "nobody@example.com") == NOT_FOUND_MESSAGE


@pytest.mark.parametrize(
    ("order_id", "email"),
    [(None, EMAIL), (" # ", EMAIL), ("1001", None), ("1001", "maya"), ("1001", "x" * 250 + EMAIL)],
    ids=["no number", "blank number", "no email", "invalid email", "long email"],
)
def test_incomplete_input_is_rejected_without_search(authorize, customer, backend, order_id, email):
    assert "order number and the email" in authorize(customer, order_id, email)
    assert backend.search_count == 0


def test_account_owner_is_authorized_without_email(authorize, harness):
    assert authorize(harness.create_customer("shop:7"), ACCOUNT_ORDER) == [ACCOUNT_ORDER, True]


def test_account_owner_must_supply_order_id(authorize, harness):
    assert "order number" in authorize(harness.create_customer("shop:7"), None)


def test_guest_checkout_requires_email_and_is_not_on_account(authorize, harness):
    customer = harness.create_customer("shop:7", EMAIL)
    assert authorize(customer, GUEST_ORDER) == NOT_FOUND_MESSAGE
    assert authorize(customer, GUEST_ORDER, EMAIL) == [GUEST_ORDER, False]


def test_customer_with_email_cannot_use_another_email(authorize, harness):
    customer = harness.create_customer("shop:7", EMAIL)
    assert authorize(customer, OTHER_ORDER, OTHER_EMAIL) == NOT_FOUND_MESSAGE


@pytest.mark.parametrize(("customer_id", "email"), [("7", None), ("shop:0", None), ("9", EMAIL)])
def test_unproven_account_is_treated_as_guest(authorize, harness, customer_id, email):
    customer = harness.create_customer(customer_id, email)
    assert "order number and the email" in authorize(customer, ACCOUNT_ORDER)
    assert authorize(customer, ACCOUNT_ORDER, EMAIL) == [ACCOUNT_ORDER, False]


def test_attempt_limit_is_shared_with_lookup_order(authorize, customer, backend):
    for attempt in range(MAX_FAILED_ATTEMPTS_PER_HOUR):
        tool_name = "lookup_order" if attempt % 2 else "change_order"
        assert authorize(customer, "9999", EMAIL, tool_name) == NOT_FOUND_MESSAGE
    assert "Too many tries" in authorize(customer, ACCOUNT_ORDER, EMAIL)
    assert backend.search_count == MAX_FAILED_ATTEMPTS_PER_HOUR


def test_shop_error_does_not_count_as_attempt(authorize, customer, backend):
    backend.is_down = True
    for _ in range(MAX_FAILED_ATTEMPTS_PER_HOUR):
        assert "can’t reach" in authorize(customer, ACCOUNT_ORDER, EMAIL)
    backend.is_down = False
    assert authorize(customer, ACCOUNT_ORDER, EMAIL) == [ACCOUNT_ORDER, False]
