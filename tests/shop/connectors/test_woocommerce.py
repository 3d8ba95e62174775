from decimal import Decimal

import pytest

from chatapp.shop import Shipment
from chatapp.shop.connectors.woocommerce.api import WooCommerceApi
from chatapp.shop.connectors.woocommerce.orders import WooCommerceOrders
from chatapp.shop.connectors.woocommerce.products import WooCommerceCatalog
from tests.shop.standins.server import CUSTOMER_EMAIL, PRIVATE_TEXT, TRACKING
from tests.shop.standins.woocommerce import KEY, SECRET, build_meta_data


@pytest.fixture
def api(woocommerce):
    return WooCommerceApi(woocommerce.url, KEY, SECRET)


def fetch_orders(api):
    records = WooCommerceOrders(api).search_by_email(CUSTOMER_EMAIL).records
    return [record.load_order() for record in records]


def test_checkout_draft_is_ignored(woocommerce, api):
    woocommerce.add_order("1", status="checkout-draft")
    woocommerce.add_order("2", status="awaiting-stock")
    assert [(order.number, order.status) for order in fetch_orders(api)] == [("2", "other")]


def test_refunds_fractional_quantity_and_integer_number_are_parsed(woocommerce, api):
    refunds = [{"total": "-13.50", "reason": PRIVATE_TEXT}, {"total": "-2.00", "reason": ""}]
    woocommerce.add_order(301, items={"Linen": 1.5}, refunds=refunds)
    [order] = fetch_orders(api)
    assert (order.number, order.refunded, order.item_count) == ("301", Decimal("15.50"), None)
    assert order.items[0].quantity == 1.5 and PRIVATE_TEXT not in repr(order)


def test_stored_tracking_number_is_used_without_plugin_route(woocommerce, api, caplog):
    woocommerce.has_tracking_plugin = False
    woocommerce.add_order("1", tracking=TRACKING)
    assert fetch_orders(api)[0].shipments == (Shipment(carrier="ups", number="1Z999"),)
    assert "without its tracking URLs" in caplog.text


def test_builtin_fulfillments_set_status_and_shipments(woocommerce, api):
    order = woocommerce.add_order(
        "1", meta_data=build_meta_data(_fulfillment_status="partially_fulfilled")
    )
    tracking_meta = build_meta_data(
        _shipment_provider="UPS", _tracking_number="1Z999", _tracking_url=TRACKING["url"]
    )
    woocommerce.fulfillments[order["id"]] = [
        {"is_fulfilled": True, "date_deleted": None, "meta_data": tracking_meta},
        {
            "is_fulfilled": False,
            "date_deleted": None,
            "meta_data": build_meta_data(_tracking_number="draft"),
        },
    ]
    [order] = fetch_orders(api)
    assert (order.status, order.shipments) == ("partly shipped", (Shipment(**TRACKING),))


def test_hidden_products_and_disabled_variations_are_omitted(woocommerce, api):
    woocommerce.add_product(
        "Tea", variants={"Tin": ("5", True), "Bag": ("4", True), "Box": ("9", True)}
    )
    woocommerce.variations[100][1]["status"] = "private"
    woocommerce.variations[100][2]["stock_status"] = "onbackorder"
    woocommerce.add_product("Mug", price="", description="<p>For tea</p>")
    woocommerce.add_product("Staff Tea", catalog_visibility="hidden")
    woocommerce.add_product("Club Tea", post_password="hush")
    tea, mug = WooCommerceCatalog(api).search(["tea"]).products
    assert [(item.name, item.in_stock, item.backordered) for item in tea.variants] == [
        ("Tin", True, False),
        ("Box", False, True),
    ]
    assert (mug.price, mug.description) == (None, "For tea")


def test_category_path_does_not_match_product_slug(woocommerce, api):
    woocommerce.add_product("Tea")
    assert WooCommerceCatalog(api).find_by_path("/product-category/tea/") is None
    assert WooCommerceCatalog(api).find_by_path("/de/product/tea").name == "Tea"


def fetch_prices(api):
    [tea] = WooCommerceCatalog(api).search(["tea"]).products
    assert all(item.in_stock for item in (tea, *tea.variants))
    return [item.price and str(item.price) for item in (tea, *tea.variants)], tea.currency


@pytest.fixture
def tea(woocommerce):
    woocommerce.add_product("Tea", variants={"Tin": ("1200", True), "Box": ("1500.5", True)})


def test_prices_include_displayed_tax(woocommerce, api, tea):
    woocommerce.tax_rate = Decimal("0.2")
    assert fetch_prices(api) == (["1440.00", "1440.00", "1800.60"], "USD")


def test_entered_prices_are_used_without_store_api(woocommerce, api, tea):
    woocommerce.has_store_api = False
    assert fetch_prices(api) == (["1200.00", "1200.00", "1500.50"], "USD")


def test_entered_prices_are_omitted_if_displayed_price_differs(woocommerce, api, tea, caplog):
    woocommerce.has_store_api, woocommerce.tax_rate = False, Decimal("0.2")
    assert fetch_prices(api) == ([None] * 3, None)
    assert "Let visitors read /wp-json/wc/store/v1/" in caplog.text


def test_entered_prices_are_omitted_without_currency(woocommerce, api, tea, caplog):
    woocommerce.has_store_api = False
    woocommerce.app.view_functions["wc/v3/data/currencies/current"] = woocommerce.faults[
        "forbidden"
    ]
    assert fetch_prices(api) == ([None] * 3, None) and "shop manager" in caplog.text
