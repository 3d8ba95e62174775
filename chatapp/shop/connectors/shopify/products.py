"""Products from Shopify."""

import re

from chatapp.shop.connectors.http import Deadline
from chatapp.shop.connectors.shopify.api import Node, ShopifyApi, quote_search_value
from chatapp.shop.money import round_amount
from chatapp.shop.products import MAX_PRODUCTS, Product, ProductList, Variant

# A language or a collection may be the prefix: /de/collections/tents/products/ridge-2.
PRODUCT_PATH = re.compile(r"/products/([^/,\s]{1,255})/?$")

SEARCH_QUERY = """
query Products($search: String!, $first: Int!) {
  shop { currencyCode }
  products(query: $search, first: $first, sortKey: RELEVANCE) {
    pageInfo { hasNextPage }
    nodes {
      title handle status onlineStoreUrl hasOnlyDefaultVariant description(truncateAt: 1000)
      featuredMedia { preview { image { url(transform: {maxWidth: 240, maxHeight: 240}) } } }
      variants(first: 100) { pageInfo { hasNextPage } nodes { title price availableForSale } }
    }
  }
}"""


class ShopifyCatalog:
    """The products that are published to the online store."""

    def __init__(self, api: ShopifyApi) -> None:
        self._api = api

    def search(self, words: list[str]) -> ProductList:
        return self._search_published(" ".join(f"{word}*" for word in words))

    def find_by_path(self, path: str) -> Product | None:
        if not (match := PRODUCT_PATH.search(path)):
            return None
        handle = match[1].lower()
        result = self._search_published(f"handle:{quote_search_value(handle)}", handle)
        return next(iter(result.products), None)

    def _search_published(self, terms: str, handle: str | None = None) -> ProductList:
        search = f"{terms} status:active published_status:published"
        data = self._api.execute_query(SEARCH_QUERY, Deadline(), search=search, first=MAX_PRODUCTS)
        # Do not rely on the search filters to exclude drafts and other handles.
        products = [
            _build_product(node, data["shop"]["currencyCode"])
            for node in data["products"]["nodes"]
            if node["status"] == "ACTIVE" and node["onlineStoreUrl"]
            if handle in (None, node["handle"])
        ]
        return ProductList(products, more=data["products"]["pageInfo"]["hasNextPage"])


def _build_product(node: Node, currency: str) -> Product:
    variants = tuple(
        Variant(
            name=variant["title"],
            price=round_amount(variant["price"], currency),
            in_stock=variant["availableForSale"],
        )
        for variant in node["variants"]["nodes"]
    )
    has_more_variants = node["variants"]["pageInfo"]["hasNextPage"]
    in_stock = any(variant.in_stock for variant in variants)
    prices = [variant.price for variant in variants if variant.price is not None]
    preview = node["featuredMedia"] and node["featuredMedia"]["preview"]
    return Product(
        name=node["title"],
        url=node["onlineStoreUrl"],
        picture=preview and preview["image"] and preview["image"]["url"],
        description=node["description"],
        price=min(prices, default=None),
        currency=currency,
        in_stock=in_stock or (None if has_more_variants else False),
        variants=() if node["hasOnlyDefaultVariant"] else variants,
        more_variants=has_more_variants,
    )
