"""The `search_products` tool, and the catalog interface that connectors implement for it."""

import logging
import re
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Protocol
from urllib.parse import unquote, urlsplit

from chatapp.errors import ToolError
from chatapp.runtime import Runtime
from chatapp.shop.errors import reraise_as_tool_error
from chatapp.tools.context import Context

log = logging.getLogger("chatapp.shop")

MAX_PRODUCTS = 5
MAX_TOTAL_VARIANTS = 200  # Across all products, so that they fit in a tool result.
MAX_QUERY_LENGTH = 200
MAX_QUERY_WORDS = 8
MAX_DESCRIPTION_LENGTH = 500


@dataclass(frozen=True, kw_only=True)
class Variant:
    """One purchasable option of a product, such as a size or a colour."""

    name: str
    price: Decimal | None
    in_stock: bool
    backordered: bool = False  # Out of stock, but can be ordered.


@dataclass(frozen=True, kw_only=True)
class Product:
    """A published product. Every field comes from the shop, and none from the model."""

    name: str
    url: str
    picture: str | None
    description: str
    price: Decimal | None  # The lowest price of any variant.
    currency: str | None
    in_stock: bool | None  # None if every fetched variant is sold out and more exist.
    backordered: bool = False
    variants: tuple[Variant, ...] = ()
    more_variants: bool = False


@dataclass(frozen=True)
class ProductList:
    """The result of `search_products`. The field names are stored, and read by the model."""

    products: list[Product]
    more: bool = False  # More products match than are listed.


class Catalog(Protocol):
    """A shop's published products. The methods raise `ShopError` if a request fails."""

    def search(self, words: list[str]) -> ProductList:
        """Return up to `MAX_PRODUCTS` that match all `words`, which have no quotes or operators."""

    def find_by_path(self, path: str) -> Product | None:
        """Return the product whose page has the URL path `path`."""


def add_product_search(runtime: Runtime, catalog: Catalog, platform_origins: list[str]) -> None:
    """Register `search_products`. The platform serves its pictures from `platform_origins`."""
    picture_origins = [*platform_origins, *runtime.settings.picture_origins]
    runtime.image_origins += picture_origins

    def get_status_text(ctx: Context) -> str:
        return ctx.text("product_search")

    @runtime.agents.builtin.tool(
        card="chatapp/cards/products.html", status=get_status_text, read_only=True
    )
    def search_products(ctx: Context, query: str = "this") -> ProductList:
        """Find the shop's products, with prices, variants and stock. The customer sees cards.

        Args:
            query: One or two words of the product's name, in the singular and in the shop's
                language. Every word must match, so leave out sizes and colours. Pass "this" for
                the product on the page that the customer is looking at.
        """
        words = _tokenize_query(query)
        with reraise_as_tool_error(ctx):
            if words not in ([], ["this"]):
                return _sanitize_products(catalog.search(words), picture_origins)
            if product := catalog.find_by_path(_get_page_path(ctx)):
                return _sanitize_products(ProductList([product]), picture_origins)
        raise ToolError(ctx.text("product_which"))


def _tokenize_query(query: str) -> list[str]:
    """Split `query` into words. Punctuation and upper case are search operators, so drop both."""
    text = unicodedata.normalize("NFKC", query[:MAX_QUERY_LENGTH]).lower()
    text = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return [word for word in text.split() if word not in ("and", "or", "not")][:MAX_QUERY_WORDS]


def _get_page_path(ctx: Context) -> str:
    # The URL is untrusted. It is never fetched, and can only select a public product.
    return unquote(urlsplit(ctx.page.url).path) if ctx.page else ""


def _sanitize_products(result: ProductList, picture_origins: list[str]) -> ProductList:
    """Drop unsafe URLs from `result`, and truncate its descriptions and variants.

    Earlier products match best, so they have priority within `MAX_TOTAL_VARIANTS`.
    """
    products, variant_budget = [], MAX_TOTAL_VARIANTS
    for product in result.products:
        if not re.match(r"https?://", product.url):
            continue
        variants = product.variants[:variant_budget]
        variant_budget -= len(variants)
        products.append(
            replace(
                product,
                picture=_filter_picture_url(product.picture, picture_origins),
                description=" ".join(product.description.split())[:MAX_DESCRIPTION_LENGTH],
                variants=variants,
                more_variants=product.more_variants or len(variants) < len(product.variants),
            )
        )
    return replace(result, products=products)


def _filter_picture_url(url: str | None, allowed_origins: list[str]) -> str | None:
    """Return `url` if its origin is allowed. The CSP would show any other as a broken image."""
    if not url:
        return None
    origin = "/".join(url.lower().split("/")[:3])
    if any(fnmatchcase(origin, pattern.lower()) for pattern in allowed_origins):
        return url
    log.warning("Omitted a product picture. Add %r to CHAT_PICTURE_ORIGINS.", origin[:200])
    return None
