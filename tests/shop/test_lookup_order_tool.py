"""The `lookup_order` tool and its card, with order exports and a host's own order source."""

import json
from datetime import date

import pytest

from chatapp.shop import Order, add_orders
from chatapp.testing import ToolCall
from tests.shop.sheets import EXPECTED, SAMPLES, SHOPIFY, Sheet
from tests.support.app import call_tools

EMAIL = "maya.okonkwo@example.com"
VALID_INPUT = {"order_id": "1012", "email": EMAIL}


def look_up_orders(claude, customer, *inputs):
    return call_tools(claude, customer, *(ToolCall("lookup_order", input) for input in inputs))


@pytest.fixture
def export_harness(create_harness):
    return create_harness(CHAT_ORDERS=SAMPLES / SHOPIFY)


@pytest.mark.parametrize("filename", EXPECTED)
def test_guest_lookup_reveals_only_the_matching_order(claude, create_harness, filename):
    harness = create_harness(CHAT_ORDERS=SAMPLES / filename)
    expected = EXPECTED[filename]
    orders = {order["number"]: order for order in expected["orders"]}
    mismatch_errors, output = set(), ""
    for host, lookup in enumerate(expected["lookups"], 1):
        guest = harness.create_customer(ip_address=f"127.0.0.{host}")
        input = {"order_id": lookup["number"], "email": lookup["email"]}
        [result] = look_up_orders(claude, guest, input)
        page = guest.get_page()
        if lookup["finds"]:
            assert json.loads(result["content"]).items() >= orders[lookup["finds"]].items()
            assert f"<bdi>{lookup['finds']}</bdi>" in page
        else:
            assert result["is_error"]
            mismatch_errors |= {result["content"]} if all(input.values()) else set()
        output += page + result["content"]
    assert len(mismatch_errors) == 1  # The error does not reveal which of the two was wrong.
    assert not [secret for secret in expected["never_show"] if secret in output]


def test_signed_in_customer_gets_only_own_orders(claude, export_harness):
    customer = export_harness.create_customer("maya", EMAIL.upper())
    other_input = {"order_id": "1011", "email": "t.brandvold@example.com"}
    other, own, recent = look_up_orders(claude, customer, other_input, {"order_id": "1012"}, {})
    assert other["is_error"] and json.loads(own["content"])["number"] == "#1012"
    assert {order["email"] for order in json.loads(recent["content"])["orders"]} == {EMAIL}


@pytest.mark.parametrize("customer_id", ["no-email", None], ids=["signed in", "guest"])
def test_customer_without_email_needs_order_number_and_email(claude, export_harness, customer_id):
    customer = export_harness.create_customer(customer_id)
    inputs = {}, {"order_id": "1012"}, VALID_INPUT
    empty, partial, complete = look_up_orders(claude, customer, *inputs)
    assert "order number and the email" in empty["content"] == partial["content"]
    assert json.loads(complete["content"])["number"] == "#1012"


def test_miss_in_partial_export_is_reported_as_inconclusive(claude, create_harness, tmp_path):
    path = Sheet(SHOPIFY).select_rows(0).set_cell("Email", "a@b.c").save(tmp_path / "orders.csv")
    harness = create_harness(CHAT_ORDERS=path)
    guest, customer = harness.create_customer(), harness.create_customer("maya", EMAIL)
    results = look_up_orders(claude, guest, VALID_INPUT)
    results += look_up_orders(claude, customer, {}, {"order_id": "1012"})
    assert ["may be incomplete" in result["content"] for result in results] == [True] * 3


def test_chat_starts_with_truncated_export_and_reports_it(claude, create_harness, tmp_path):
    (path := tmp_path / "orders.csv").write_bytes((SAMPLES / SHOPIFY).read_bytes()[:1500])
    harness = create_harness(CHAT_ORDERS=path)
    [result] = look_up_orders(claude, harness.create_customer(), VALID_INPUT)
    assert result["is_error"] and "couldn’t check" in result["content"]
    output = harness.run_cli("check", exit_code=1).output
    assert f"Orders: failed. CHAT_ORDERS: {path}, line 2" in output


def test_failed_lookups_are_limited_per_guest_and_per_ip_address(claude, export_harness):
    guest = export_harness.create_customer()
    for _ in range(6):
        assert "is_error" not in look_up_orders(claude, guest, VALID_INPUT)[0]
    invalid_inputs = [{"order_id": str(number), "email": EMAIL} for number in range(20)]
    results = look_up_orders(claude, guest, *invalid_inputs)
    assert sum("No order matches" in result["content"] for result in results) == 5
    assert "Too many tries" in look_up_orders(claude, guest, VALID_INPUT)[0]["content"]

    for _ in range(2):  # New guest tokens do not reset the IP address's limit.
        look_up_orders(claude, export_harness.create_customer(), *invalid_inputs[:5])
    [result] = look_up_orders(claude, export_harness.create_customer(), VALID_INPUT)
    assert "Too many" in result["content"]


def test_custom_order_source_gets_ownership_check_and_card(chat, claude, harness):
    own_order = Order(
        number="1", email="Sam@example.com", status="delivered", estimated_delivery=date(2027, 3, 9)
    )
    other_order = Order(number="2", email="x@y.example", status="shipped")
    add_orders(chat, lambda email: [own_order, other_order])
    customer = harness.create_customer("sam", "sam@example.com")
    results = look_up_orders(claude, customer, {"order_id": "#1"}, {"order_id": "2"})
    assert [result.get("is_error") for result in results] == [None, True]
    page = customer.get_page()
    assert "Mar 9, 2027" in page and ">delivered<" in page


def test_card_renders_result_format_of_first_release(chat, claude, customer):
    @chat.tool(card="chatapp/cards/orders.html")
    def get_legacy_result() -> dict:
        return {"orders": EXPECTED["woocommerce-export.csv"]["orders"][:1]}

    call_tools(claude, customer, ToolCall("get_legacy_result"))
    page = customer.get_page()
    assert "ZZ000000015GB" in page and "£55.55" in page and "<dd>3</dd>" in page


def test_missing_order_fields_are_omitted_instead_of_zero(chat, claude, harness):
    add_orders(chat, lambda email: [Order(number="1001", email=email, status="delivered")])
    customer = harness.create_customer("sam", EMAIL)
    [result] = look_up_orders(claude, customer, {"order_id": "1001"})
    order = json.loads(result["content"])
    assert [order.get(field) for field in ("total", "refunded", "item_count")] == [None] * 3
    card = customer.get_page().partition('class="card order"')[2].partition("</div>")[0]
    assert "1001" in card and "<dt>" not in card


def test_order_tool_does_not_leak_into_other_app_of_same_chat(claude, export_harness, customer):
    claude.reply("Hi")
    customer.ask()
    assert claude.requests[0].tools == []
