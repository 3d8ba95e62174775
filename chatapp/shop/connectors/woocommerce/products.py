"""Products from WooCommerce.

The REST API returns the price that the owner entered, to which the shop may add or remove tax.
The Store API returns the price that is displayed to a visitor, so that is the one to quote.
"""

import logging
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from chatapp.shop.connectors.http import Deadline
from chatapp.shop.connectors.woocommerce.api import (
    STORE_API_PREFIX,
    Page,
    Resource,
    WooCommerceApi,
    strip_html,
)
from chatapp.shop.errors import ShopError
from chatapp.shop.money import round_amount
from chatapp.shop.parallel import map_concurrently
from chatapp.shop.products import MAX_PRODUCTS, Product, ProductList, Variant

log = logging.getLogger("chatapp.shop")

# The API cannot exclude hidden products or sort by relevance, so fetch more than `MAX_PRODUCTS`.
SEARCH_PAGE_SIZE = 50


class _Image(Struct):
    src: str
    thumbnail: str | None = None


class _Attribute(Struct):
    option: str


class _Purchasable(Resource):
    status: str
    price: str | float | None
    stock_status: str

    @property
    def has_price(self) -> bool:
        return bool(re.fullmatch(r"\d*\.?\d+", str(self.price)))


class _Variation(_Purchasable):
    attributes: list[_Attribute]


class _Product(_Purchasable):
    name: str
    type: str
    permalink: str
    catalog_visibility: str
    images: list[_Image]
    short_description: str = ""
    description: str = ""
    post_password: str = ""
    price_html: str = ""


class _Prices(Struct):
    price: Decimal  # In the currency's minor unit.
    currency_code: str
    currency_minor_unit: int

    @property
    def amount(self) -> Decimal:
        return self.price.scaleb(-self.currency_minor_unit)


class _StoreProduct(Resource):
    prices: _Prices


class _Currency(Struct):
    code: str


class WooCommerceCatalog:
    """The products that are visible to a visitor of the shop."""

    def __init__(self, api: WooCommerceApi) -> None:
        self._api = api

    def search(self, words: list[str]) -> ProductList:
        deadline = Deadline()
        page = self._fetch_published(deadline, search=" ".join(words))
        rows = [row for row in page.rows if row.catalog_visibility != "hidden"]
        # The search also matches descriptions. Rank matches in the name first.
        rows.sort(key=lambda row: sum(word not in row.name.lower() for word in words))
        products = map_concurrently(partial(self._load_product, deadline), rows[:MAX_PRODUCTS])
        return ProductList(products, page.has_next or len(rows) > MAX_PRODUCTS)

    def find_by_path(self, path: str) -> Product | None:
        deadline, path = Deadline(), path.rstrip("/")
        if not (slug := path.rpartition("/")[2][:200]):
            return None
        # A category or a post can have the same slug, and `path` may have a language prefix.
        for row in self._fetch_published(deadline, slug=slug).rows:
            product_path = unquote(urlsplit(row.permalink).path).rstrip("/")
            if product_path and path.endswith(product_path):
                return self._load_product(deadline, row)
        return None

    def _fetch_published(self, deadline: Deadline, **filters: str) -> Page[_Product]:
        filters["status"] = "publish"
        page = self._api.fetch_page(
            "wc/v3/products", _Product, deadline, page=1, per_page=SEARCH_PAGE_SIZE, **filters
        )
        rows = [row for row in page.rows if row.status == "publish" and not row.post_password]
        return Page(rows, page.has_next)

    def _load_product(self, deadline: Deadline, row: _Product) -> Product:
        """Fetch the variations and prices of `row`, and build its `Product`."""
        page = Page[_Variation]([], has_next=False)
        if row.type.startswith("variable"):
            path = f"wc/v3/products/{row.id}/variations"
            page = self._api.fetch_page(path, _Variation, deadline, status="publish")
        variations = [variation for variation in page.rows if variation.status == "publish"]
        try:
            prices, currency = self._fetch_displayed_prices(deadline, row, variations)
        except ShopError as error:
            log.warning("Could not fetch displayed prices from the Store API. %s", error)
            prices, currency = self._fetch_entered_prices(deadline, row, variations)
        prices = {row_id: round_amount(price, currency) for row_id, price in prices.items()}
        return Product(
            name=strip_html(row.name),
            url=row.permalink,
            picture=(row.images[0].thumbnail or row.images[0].src) if row.images else None,
            description=strip_html((row.short_description or row.description)[:5000]),
            price=prices.get(row.id),
            currency=currency,
            in_stock=row.stock_status == "instock",
            backordered=row.stock_status == "onbackorder",
            variants=tuple(
                _build_variant(variation, prices.get(variation.id)) for variation in variations
            ),
            more_variants=page.has_next,
        )

    def _fetch_displayed_prices(
        self, deadline: Deadline, row: _Product, variations: list[_Variation]
    ) -> tuple[dict[int, Decimal], str | None]:
        """Return the Store API's prices by id, and their currency."""
        products = self._fetch_store_products(deadline, [row])
        products += self._fetch_store_products(deadline, variations, type="variation")
        prices = {product.id: product.prices.amount for product in products}
        return prices, products[0].prices.currency_code if products else None

    def _fetch_store_products(
        self, deadline: Deadline, rows: Sequence[_Purchasable], **filters: Any
    ) -> list[_StoreProduct]:
        # Skip rows without a price, which the Store API would report as free.
        if not (ids := ",".join(str(row.id) for row in rows if row.has_price)):
            return []
        path = f"{STORE_API_PREFIX}products"
        return self._api.fetch_page(path, _StoreProduct, deadline, include=ids, **filters).rows

    def _fetch_entered_prices(
        self, deadline: Deadline, row: _Product, variations: list[_Variation]
    ) -> tuple[dict[int, Decimal], str | None]:
        """Return the REST API's prices by id, and their currency, as a fallback for the Store API.

        Return no prices if `row.price_html` shows a different amount.
        """
        html_amounts = re.findall(r"\d[\d.,'’ ]*", strip_html(row.price_html))
        html_digits = [_get_significant_digits(amount) for amount in html_amounts]
        if html_digits and _get_significant_digits(str(row.price)) not in html_digits:
            return {}, None
        try:
            path = "wc/v3/data/currencies/current"
            currency = self._api.fetch_resource(path, _Currency, deadline).code
        except ShopError as error:
            log.warning("Omitting prices, because their currency could not be fetched. %s", error)
            return {}, None
        items = (item for item in (row, *variations) if item.has_price)
        return {item.id: Decimal(str(item.price)) for item in items}, currency


def _build_variant(row: _Variation, price: Decimal | None) -> Variant:
    return Variant(
        name=" / ".join(strip_html(attribute.option) for attribute in row.attributes) or "*",
        price=price,
        # WooCommerce does not sell a variation that has no price.
        in_stock=row.stock_status == "instock" and row.has_price,
        backordered=row.stock_status == "onbackorder",
    )


def _get_significant_digits(amount: str) -> str:
    """Return the digits that all formats of `amount` share: "12" for 1200 and for 1.200,00."""
    return re.sub(r"\D", "", amount).strip("0")
