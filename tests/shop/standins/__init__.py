"""Fake Shopify and WooCommerce APIs on loopback, which validate and match as documented.

`python -m tests.shop.standins shopify` starts one, with sample orders and products.
"""
