"""Serve a stand-in and its storefront until Ctrl-C, and print the settings that connect a chat."""

import argparse
import contextlib
import secrets
import threading

from tests.shop.standins.shopify import Shopify
from tests.shop.standins.storefronts import Theme, WordPress
from tests.shop.standins.woocommerce import WooCommerce

PLATFORMS = {"shopify": (Shopify, Theme), "woocommerce": (WooCommerce, WordPress)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("platform", choices=PLATFORMS)
parser.add_argument("--port", type=int, default=0, help="the API's port")
parser.add_argument("--store-port", type=int, default=0, help="the storefront's port")
parser.add_argument("--chat", default="http://127.0.0.1:8000/chat", help="the chat's URL")
args = parser.parse_args()
shop_class, storefront_class = PLATFORMS[args.platform]
secret = secrets.token_hex(32)

with (
    shop_class(args.port) as shop,
    storefront_class(args.chat, secret, args.store_port) as storefront,
):
    shop.seed_sample_data()
    settings = {"CHAT_ALLOWED_ORIGINS": storefront.origin, "CHAT_IDENTITY_SECRET": secret}
    for name, value in (shop.settings | settings).items():
        print(f"export {name}={value}")
    print(f"# The storefront is {storefront.origin}/.")
    print(f"# A product page is {storefront.origin}{shop.sample_product_path}.")
    print('# Orders 1001 and 1002 belong to maya@example.com. The "Sign in" link signs her in.')
    print(f"# To inject a fault: curl -X PUT {shop.url}/_fault/NAME, or 'none' to clear it.")
    print(f"# NAME is one of {', '.join(shop.faults)}.", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
