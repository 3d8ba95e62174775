"""The read-only Shopify connector."""

from functools import partial

from chatapp.errors import SettingsError
from chatapp.runtime import Runtime
from chatapp.shop.connectors.http import Deadline
from chatapp.shop.connectors.shopify.api import ShopifyApi
from chatapp.shop.connectors.shopify.content import fetch_pages, fetch_policies
from chatapp.shop.connectors.shopify.orders import (
    ORDER_WINDOW_DAYS,
    ShopifyOrders,
    can_read_all_orders,
)
from chatapp.shop.connectors.shopify.products import ShopifyCatalog
from chatapp.shop.errors import ShopError, reraise_as_settings_error
from chatapp.shop.orders.source import OrderSource
from chatapp.shop.orders.tool import add_order_source
from chatapp.shop.products import add_product_search

CUSTOMER_ID_PREFIX = "gid://shopify/Customer/"
SCOPES_QUERY = "{ currentAppInstallation { accessScopes { handle } } }"
# `chatapp check` queries each scope, since a granted scope can still be denied customers' emails.
CHECK_QUERIES = frozendict(
    read_orders="{ orders(first: 1) { nodes { name email } } }",
    read_customers="{ customers(first: 1) { nodes { id } } }",
    read_products="{ products(first: 1) { nodes { id } } }",
    read_legal_policies="{ shop { shopPolicies { id } } }",
    read_online_store_pages="{ pages(first: 1) { nodes { id } } }",
)


def configure_connector(runtime: Runtime) -> None:
    """Add Shopify's tools and help sources if it is configured. This sends no request.

    Raise `SettingsError` if its settings are incomplete or conflict.
    """
    url, token = runtime.settings.shopify_url, runtime.settings.shopify_token
    client_id, secret = runtime.settings.shopify_client_id, runtime.settings.shopify_client_secret
    if not (url or token or client_id or secret):
        return
    client_credentials = (client_id, secret) if client_id and secret else None
    if not url or bool(token) == bool(client_credentials) or (token and (client_id or secret)):
        raise SettingsError(
            "Set CHAT_SHOPIFY_URL with either CHAT_SHOPIFY_TOKEN, or both CHAT_SHOPIFY_CLIENT_ID "
            "and CHAT_SHOPIFY_CLIENT_SECRET."
        )
    api = ShopifyApi(url, token, client_credentials)
    orders = ShopifyOrders(api)
    source = OrderSource(orders.search_by_email, orders.search_by_customer_id, CUSTOMER_ID_PREFIX)
    add_order_source(runtime.agents.builtin, source)
    add_product_search(runtime, ShopifyCatalog(api), ["https://cdn.shopify.com", url])
    # Separate sources, because they need different scopes and can fail independently.
    runtime.help.add_source("Shopify's policies", partial(fetch_policies, api))
    runtime.help.add_source("Shopify's pages", partial(fetch_pages, api))
    runtime.checks["Shopify"] = partial(_check_connection, api)


@reraise_as_settings_error()
def _check_connection(api: ShopifyApi) -> str:
    scopes_data = api.execute_query(SCOPES_QUERY, Deadline())
    failures = []
    for scope, query in CHECK_QUERIES.items():
        try:
            api.execute_query(query, Deadline())
        except ShopError as error:
            failures.append(f"\n  {scope}: {error}")
    if failures:
        raise ShopError(f"Connected, but these scopes do not work:{''.join(failures)}")
    if can_read_all_orders(scopes_data):
        return f"connected, with {', '.join(CHECK_QUERIES)} and read_all_orders"
    return (
        f"connected, with {', '.join(CHECK_QUERIES)}. "
        f"Without read_all_orders, only the last {ORDER_WINDOW_DAYS} days of orders can be found."
    )
