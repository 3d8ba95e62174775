"""The read-only WooCommerce connector."""

from functools import partial
from urllib.parse import urlsplit

from chatapp.errors import SettingsError
from chatapp.runtime import Runtime
from chatapp.shop.connectors.http import Deadline
from chatapp.shop.connectors.woocommerce.api import STORE_API_PREFIX, Resource, WooCommerceApi
from chatapp.shop.connectors.woocommerce.orders import WooCommerceOrders
from chatapp.shop.connectors.woocommerce.products import WooCommerceCatalog
from chatapp.shop.errors import ShopError, reraise_as_settings_error
from chatapp.shop.orders.source import OrderSource
from chatapp.shop.orders.tool import add_order_source
from chatapp.shop.products import add_product_search

CUSTOMER_ID_PREFIX = "woocommerce:"
JETPACK_CDN_ORIGIN = "https://i0.wp.com"


def configure_connector(runtime: Runtime) -> None:
    """Add WooCommerce's tools if it is configured. This sends no request.

    Raise `SettingsError` if its settings are incomplete.
    """
    url = runtime.settings.woocommerce_url
    key, secret = runtime.settings.woocommerce_key, runtime.settings.woocommerce_secret
    if not (url or key or secret):
        return
    if not (url and key and secret):
        raise SettingsError(
            "Set all of CHAT_WOOCOMMERCE_URL, CHAT_WOOCOMMERCE_KEY and CHAT_WOOCOMMERCE_SECRET."
        )
    api = WooCommerceApi(url, key, secret)
    orders = WooCommerceOrders(api)
    source = OrderSource(orders.search_by_email, orders.search_by_customer_id, CUSTOMER_ID_PREFIX)
    add_order_source(runtime.agents.builtin, source)
    add_product_search(runtime, WooCommerceCatalog(api), _get_picture_origins(url))
    runtime.checks["WooCommerce"] = partial(_check_connection, api)


def _get_picture_origins(url: str) -> list[str]:
    """Return the origin of `url`, its subdomains such as cdn.shop.example, and Jetpack's CDN."""
    scheme, host, *_ = urlsplit(url)
    subdomains = [f"https://*.{host.removeprefix('www.')}"] if scheme == "https" else []
    return [f"{scheme}://{host}", *subdomains, JETPACK_CDN_ORIGIN]


@reraise_as_settings_error()
def _check_connection(api: WooCommerceApi) -> str:
    for collection in ("orders", "products"):
        api.fetch_page(f"wc/v3/{collection}", Resource, Deadline(), per_page=1)
    try:
        api.fetch_page(f"{STORE_API_PREFIX}products", Resource, Deadline(), per_page=1)
    except ShopError as error:
        return f"connected, but prices that differ from those entered cannot be read. {error}"
    return "connected, and can read orders, products and prices"
