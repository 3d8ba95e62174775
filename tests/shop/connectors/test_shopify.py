from itertools import product

import pytest

from chatapp.shop.connectors.http import Deadline
from chatapp.shop.connectors.shopify import content
from chatapp.shop.connectors.shopify.api import ShopifyApi
from chatapp.shop.connectors.shopify.orders import ShopifyOrders
from chatapp.shop.errors import ShopError
from tests.shop.standins import shopify_search
from tests.shop.standins.server import CUSTOMER_EMAIL, TRACKING, get_time_days_ago
from tests.shop.standins.shopify import CLIENT_ID, CLIENT_SECRET, TOKEN
from tests.shop.standins.shopify_records import build_fulfillment, build_page, build_policy

DELIVERED = build_fulfillment(**TRACKING, displayStatus="DELIVERED")
FULFILLED = {"displayFulfillmentStatus": "FULFILLED"}


@pytest.fixture
def api(shopify):
    return ShopifyApi(shopify.url, TOKEN, None)


def fetch_orders(api):
    records = ShopifyOrders(api).search_by_email(CUSTOMER_EMAIL).records
    return {record.order.number: record.order for record in records}


def test_standin_rejects_invalid_deprecated_and_costly_queries(api):
    for query, cause in {
        "{ orders(first: 1) { nodes { trackingNumber } } }": "Cannot query field",
        "{ products(first: 1) { nodes { featuredImage { url } } } }": "deprecated",
        "{ orders(first: 99) { nodes { lineItems(first: 99) { nodes { name } } } } }": "cost",
    }.items():
        with pytest.raises(ShopError, match=cause):
            api.execute_query(query, Deadline())


def test_order_status_is_derived_from_shopify_states(shopify, api):
    cases = [
        ("payment failed", {"displayFinancialStatus": "VOIDED"}),
        ("payment failed", {"displayFinancialStatus": "EXPIRED"}),
        ("awaiting payment", {"displayFinancialStatus": "PENDING"}),
        ("not shipped yet", {"displayFinancialStatus": None}),
        ("cancelled", {"displayFinancialStatus": "VOIDED", "cancelledAt": "2026-12-01T00:00:00Z"}),
        ("refunded", FULFILLED | {"displayFinancialStatus": "REFUNDED"}),
        ("on hold", {"displayFulfillmentStatus": "ON_HOLD"}),
        ("other", {"displayFulfillmentStatus": "RESTOCKED"}),
        ("completed", FULFILLED | {"requiresShipping": False}),
        ("completed", FULFILLED | {"sourceName": "pos"}),
        (
            "delivered",
            FULFILLED | {"fulfillments": [DELIVERED, build_fulfillment(status="CANCELLED")]},
        ),
        ("shipped", FULFILLED | {"fulfillments": [DELIVERED, build_fulfillment(**TRACKING)]}),
        (
            "partly shipped",
            {"displayFulfillmentStatus": "PARTIALLY_FULFILLED", "fulfillments": [DELIVERED]},
        ),
    ]
    for number, (_, fields) in enumerate(cases):
        shopify.add_order(number, **fields)
    orders = fetch_orders(api)
    statuses = [orders[f"#{number}"].status for number in range(len(cases))]
    assert statuses == [status for status, _ in cases]


def test_failed_payment_is_never_reported_as_pending_shipment(shopify, api):
    states = shopify.schema.type_map["OrderDisplayFulfillmentStatus"].values
    for number, (payment, state) in enumerate(product(["VOIDED", "EXPIRED"], states)):
        shopify.add_order(number, displayFinancialStatus=payment, displayFulfillmentStatus=state)
    statuses = {order.status for order in fetch_orders(api).values()}
    assert statuses == {"payment failed", "shipped", "partly shipped"}


def test_shipments_and_dates_use_shop_timezone(shopify, api):
    shopify.scopes.add("read_all_orders")
    fulfillments = [
        build_fulfillment(
            "DHL", "VOID", status="CANCELLED", estimatedDeliveryAt="2026-04-01T12:00:00Z"
        ),
        build_fulfillment("UPS", "1", estimatedDeliveryAt="2026-03-05T02:00:00Z"),
        build_fulfillment("DPD", "2", estimatedDeliveryAt=None, displayStatus="OUT_FOR_DELIVERY"),
    ]
    shopify.add_order("1", createdAt="2026-03-01T03:00:00Z", fulfillments=fulfillments, **FULFILLED)
    order = fetch_orders(api)["#1"]
    assert (str(order.placed_on), str(order.estimated_delivery)) == ("2026-02-28", "2026-03-04")
    assert order.tracking == ("1", "2") and order.shipments[1].progress == "out for delivery"


def test_edited_order_is_found_by_confirmation_number(shopify, create_harness, lookup_order):
    shopify.add_order("1001")["lineItems"][0]["currentQuantity"] = 0
    order = lookup_order(
        create_harness(**shopify.settings).create_customer(), "xpav1001ct", CUSTOMER_EMAIL
    )
    assert (order["number"], order["items"]) == ("#1001", [{"name": "Enamel Mug", "quantity": 1}])


def test_email_is_quoted_as_one_search_term(shopify, api):
    email = 'x@y" OR name:1001 \\" -(email:*) \\'
    ShopifyOrders(api).search_by_email(email)
    assert shopify_search.parse_search(shopify.searches[0]) == [[(False, "email", email.lower())]]


def test_order_outside_window_is_not_reported_as_not_found(shopify, create_harness, lookup_order):
    shopify.add_order("900", age_days=61)
    harness = create_harness(**shopify.settings)
    guest, customer = (
        harness.create_customer(),
        harness.create_customer(shopify.sample_customer_id, CUSTOMER_EMAIL),
    )
    for error in (
        lookup_order(guest, "900", CUSTOMER_EMAIL),
        lookup_order(customer, "900"),
        lookup_order(customer),
    ):
        assert "last 60 days" in error and "older" in error
    shopify.add_order("1001")
    assert (
        lookup_order(customer)["only_last_days"] == 60
        and "Only orders from the last 60" in customer.get_page()
    )
    shopify.scopes.add("read_all_orders")
    assert lookup_order(guest, "900", CUSTOMER_EMAIL)["number"] == "#900"
    assert lookup_order(guest, "901", CUSTOMER_EMAIL) == "No order matches those details."


def test_missing_scope_is_reported_as_unavailable(shopify, create_harness, lookup_order, caplog):
    shopify.seed_sample_data()
    shopify.scopes -= {"read_customers"}
    harness = create_harness(**shopify.settings)
    assert "can’t reach" in lookup_order(harness.create_customer(shopify.sample_customer_id))
    assert "read_customers" in caplog.text
    assert lookup_order(harness.create_customer(), "1001", CUSTOMER_EMAIL)["status"] == "shipped"


def test_redacted_emails_raise_shop_error(shopify, api):
    shopify.add_order("1")["email"] = None
    with pytest.raises(ShopError, match="protected customer data"):
        fetch_orders(api)


def test_throttled_query_is_retried(shopify, api):
    shopify.add_order("1")
    shopify.throttle_count = 1
    assert list(fetch_orders(api)) == ["#1"]


def test_token_is_cached_until_rejected(shopify):
    def count_token_requests():
        return sum("access_token" in path for path in shopify.requests)

    shopify.add_order("1")
    api = ShopifyApi(shopify.url, None, (CLIENT_ID, CLIENT_SECRET))
    assert fetch_orders(api) and fetch_orders(api) and count_token_requests() == 1
    shopify.tokens.clear()
    assert fetch_orders(api) and count_token_requests() == 2


def test_invalid_client_secret_is_reported_without_its_value(shopify):
    with pytest.raises(ShopError, match="CHAT_SHOPIFY_CLIENT_SECRET") as exc_info:
        fetch_orders(ShopifyApi(shopify.url, None, (CLIENT_ID, "hush")))
    assert "hush" not in str(exc_info.value)


def test_only_public_pages_and_nonempty_policies_are_fetched(shopify, api):
    shopify.ignore_filters = True
    shopify.policies += [
        build_policy("Refund policy", "Ten days."),
        build_policy("Legal", "") | {"body": ""},
    ]
    shopify.pages += [build_page(f"Page {number}", "Text.") for number in range(60)]
    shopify.pages += [
        build_page("Draft", "Text.", published=False),
        build_page("Sale", "Text.", publishedAt=get_time_days_ago(-1).isoformat()),
        build_page("Wholesale", "Text.", metafield={"value": "1"}),
    ]
    assert [policy.title for policy in content.fetch_policies(api)] == ["Refund policy"]
    urls = [page.url for page in content.fetch_pages(api)]
    assert urls == [f"https://shop.example/pages/page-{number}" for number in range(60)]
