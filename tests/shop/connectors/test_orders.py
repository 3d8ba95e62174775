"""`lookup_order` on both platforms."""

import json

import pytest

from tests.shop.standins.server import CUSTOMER_EMAIL, CUSTOMER_ID, PRIVATE_TEXT, TRACKING


def get_numbers(order_list):
    return [order["number"].lstrip("#") for order in order_list["orders"]]


def test_guest_lookup_returns_items_total_and_tracking(shop, create_harness, lookup_order):
    shop.add_order("1001", items={"Cup & <b>Saucer</b>": 2, "Mug": 1}, tracking=TRACKING)
    guest = create_harness(**shop.settings).create_customer()
    order = lookup_order(guest, "＃１００１", " Maya@Example.com ")
    assert order["items"] == [
        {"name": "Cup & <b>Saucer</b>", "quantity": 2},
        {"name": "Mug", "quantity": 1},
    ]
    assert (order["total"], order["currency"], order["item_count"]) == ("51.00", "EUR", 3)
    assert order["shipments"][0].items() >= TRACKING.items() and order["tracking"] == ["1Z999"]
    page = guest.get_page()
    assert f'href="{TRACKING["url"]}"' in page and "UPS" in page and "€51.00" in page
    assert "Cup &amp; &lt;b&gt;Saucer" in page
    assert PRIVATE_TEXT not in page + json.dumps(order)


@pytest.mark.parametrize("ignore_filters", [False, True])
def test_loose_search_results_are_filtered_by_exact_match(
    shop, create_harness, call_tool, lookup_order, ignore_filters
):
    shop.ignore_filters = ignore_filters
    shop.add_order("1001")
    shop.add_order("10011", email=f"x{CUSTOMER_EMAIL}", customer_id=77)
    shop.add_order("1003", email=f"{CUSTOMER_EMAIL}.au", customer_id=None)
    harness = create_harness(**shop.settings)
    wrong_pairs = [
        ("10011", CUSTOMER_EMAIL),
        ("1003", CUSTOMER_EMAIL),
        ("100", CUSTOMER_EMAIL),
        ("5000", CUSTOMER_EMAIL),
        ("1001", "a@b.c"),
    ]
    inputs = [{"order_id": number, "email": email} for number, email in wrong_pairs]
    [error] = set(call_tool(harness.create_customer(), "lookup_order", *inputs))
    assert isinstance(error, str)
    assert get_numbers(lookup_order(harness.create_customer(shop.sample_customer_id))) == ["1001"]


def test_email_cannot_inject_search_operators(shop, create_harness, lookup_order):
    shop.add_order("1001")
    shop.add_order("1002", email="o'neill+shop@example.com")
    harness = create_harness(**shop.settings)
    for email in ['x@y" OR name:"#1001', "x@y\\", "x@y&customer=7", "*@*", "x@y\n\0"]:
        error = lookup_order(harness.create_customer(), "1001", email)
        assert error.startswith(("No order matches", "I couldn’t find"))
    order = lookup_order(harness.create_customer(), "1002", "o'neill+shop@example.com")
    assert order["number"].endswith("1002")


def test_account_is_matched_by_id_not_by_email(shop, create_harness, lookup_order):
    shop.add_order("1001")
    shop.add_order("1002", email="work@example.com", age_days=2)
    shop.add_order("1003", customer_id=None)
    harness = create_harness(**shop.settings)
    owner = harness.create_customer(shop.sample_customer_id)
    assert get_numbers(lookup_order(owner)) == ["1001", "1002"]
    prefixed_ids = [shop.customer_id_prefix + suffix for suffix in ("99", "0", "7 OR 8")]
    for customer_id in ("99", "0", "maya", *prefixed_ids):
        other_customer = harness.create_customer(customer_id, CUSTOMER_EMAIL)
        assert isinstance(lookup_order(other_customer), str)
        assert isinstance(lookup_order(other_customer, "1003"), str)


def test_unprefixed_id_alone_grants_no_access(shop, create_harness, call_tool):
    shop.add_order("1001")
    harness = create_harness(**shop.settings)
    [other_platform_id] = {"woocommerce:7", "gid://shopify/Customer/7"} - {shop.sample_customer_id}
    for customer_id, email in (
        (str(CUSTOMER_ID), None),
        (str(CUSTOMER_ID), "sam@a.b"),
        (other_platform_id, None),
    ):
        inputs = {}, {"order_id": "1001"}, {"order_id": "1001", "email": CUSTOMER_EMAIL}
        order_list, by_number, by_number_and_email = call_tool(
            harness.create_customer(customer_id, email), "lookup_order", *inputs
        )
        assert order_list == by_number and "order number and the email" in order_list
        assert by_number_and_email["email"] == CUSTOMER_EMAIL


def test_unprefixed_id_grants_access_to_orders_with_matching_email(
    shop, create_harness, lookup_order
):
    shop.add_order("1001")
    shop.add_order("1002", email="work@example.com")
    shop.add_order("1003", customer_id=None)
    customer = create_harness(**shop.settings).create_customer(
        str(CUSTOMER_ID), CUSTOMER_EMAIL.upper()
    )
    assert get_numbers(lookup_order(customer)) == ["1001"]


@pytest.mark.parametrize("email", [None, CUSTOMER_EMAIL])
def test_customer_finds_guest_checkout_by_number_and_email(
    shop, create_harness, lookup_order, email
):
    shop.add_order("1003", customer_id=None)
    customer = create_harness(**shop.settings).create_customer(shop.sample_customer_id, email)
    assert lookup_order(customer, "1003", CUSTOMER_EMAIL)["status"] == "not shipped yet"


def test_open_order_on_later_page_is_listed_first(shop, create_harness, lookup_order):
    shop.add_order("1", age_days=50)
    for number in range(2, 130):
        shop.add_order(str(number), age_days=40 - number / 10, cancelledAt="2026-01-01T00:00:00Z")
        shop.orders[-1]["status"] = "cancelled"
    customer = create_harness(**shop.settings).create_customer(shop.sample_customer_id)
    order_list = lookup_order(customer)
    assert get_numbers(order_list) == ["1", "129", "128", "127", "126"] and order_list["more"]
    assert "You have more orders" in customer.get_page()


def test_truncated_search_is_not_reported_as_not_found(
    shop, create_harness, lookup_order, monkeypatch
):
    for platform in ("shopify", "woocommerce"):
        monkeypatch.setattr(f"chatapp.shop.connectors.{platform}.orders.MAX_PAGES", 1)
    for number in range(101):
        shop.add_order(str(number), age_days=50 - number / 10)
    guest = create_harness(**shop.settings).create_customer()
    assert "too many for me to search" in lookup_order(guest, "0", CUSTOMER_EMAIL)


def test_long_item_list_is_truncated_and_flagged(shop, create_harness, lookup_order):
    shop.add_order("1", items={f"Item {index} {'x' * 150}": 1 for index in range(300)})
    guest = create_harness(**shop.settings).create_customer()
    order = lookup_order(guest, "1", CUSTOMER_EMAIL)
    assert order["more_items"] and order["item_count"] in (None, 300)
    assert "And more items" in guest.get_page()


def test_non_http_tracking_url_is_dropped(shop, create_harness, lookup_order):
    shop.add_order("1", tracking=TRACKING | {"url": "javascript:alert(1)"})
    guest = create_harness(**shop.settings).create_customer()
    assert lookup_order(guest, "1", CUSTOMER_EMAIL)["shipments"][0]["url"] is None
    assert "1Z999" in guest.get_page() and "javascript:" not in guest.get_page()
