"""Orders from WooCommerce. Only the declared fields are decoded, so no note or address is."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

from msgspec import Struct

from chatapp.shop.connectors.http import Deadline
from chatapp.shop.connectors.woocommerce.api import WooCommerceApi, strip_html
from chatapp.shop.errors import ShopError
from chatapp.shop.money import round_amount
from chatapp.shop.orders.order import Item, Order, Shipment, Status
from chatapp.shop.orders.source import OrderRecord, OrderSearchResult
from chatapp.shop.orders.woocommerce import (
    STATUSES,
    TRACKING_META_KEY,
    get_first_text,
    parse_tracking_items,
)

log = logging.getLogger("chatapp.shop")

MAX_PAGES = 10
TRACKING_TIMEOUT_SECONDS = 3
IGNORED_STATUSES = {"checkout-draft", "auto-draft", "trash"}
FULFILLMENT_STATUSES: Mapping[str | None, Status] = frozendict(
    {"fulfilled": "shipped", "partially_fulfilled": "partly shipped"}
)


class _MetaEntry(Struct):
    key: str
    value: Any = None


class _MetaMixin(Struct, kw_only=True):
    meta_data: list[_MetaEntry] = []

    @property
    def meta(self) -> dict[str, Any]:
        return {entry.key: entry.value for entry in self.meta_data}


class _Billing(Struct):
    email: str | None = None


class _LineItem(Struct):
    name: str
    quantity: int | float


class _Refund(Struct):
    total: Decimal  # Negative.


class _Order(_MetaMixin):
    id: int
    number: str | int  # A numbering plugin makes this differ from the id.
    status: str
    currency: str
    total: Decimal
    date_created: datetime | None  # In the shop's time zone.
    customer_id: int
    billing: _Billing
    line_items: list[_LineItem]
    refunds: list[_Refund] = []


class _Fulfillment(_MetaMixin):
    is_fulfilled: bool
    date_deleted: str | None = None


class WooCommerceOrders:
    """The searches for an `OrderSource`. None is by number, since the API ignores `?number=`."""

    def __init__(self, api: WooCommerceApi) -> None:
        self._api = api

    def search_by_email(self, email: str) -> OrderSearchResult:
        return self._search_orders({"search": email})

    def search_by_customer_id(self, customer_id: str) -> OrderSearchResult:
        return self._search_orders({"customer": customer_id})

    def _search_orders(self, filters: dict[str, Any]) -> OrderSearchResult:
        deadline = Deadline()
        records: list[OrderRecord] = []
        for page_number in range(1, MAX_PAGES + 1):
            page = self._api.fetch_page(
                "wc/v3/orders", _Order, deadline, page=page_number, **filters
            )
            records += [
                self._build_record(row) for row in page.rows if row.status not in IGNORED_STATUSES
            ]
            if not page.has_next:
                break
        return OrderSearchResult(records, is_truncated=page.has_next)

    def _build_record(self, row: _Order) -> OrderRecord:
        fulfillment_status = get_first_text(row.meta, "_fulfillment_status")
        status = STATUSES.get(row.status, "other")
        if row.status == "processing":  # WooCommerce's built-in fulfillments do not change it.
            status = FULFILLMENT_STATUSES.get(fulfillment_status, status)
        refunded = sum((abs(refund.total) for refund in row.refunds), Decimal())
        order = Order(
            number=str(row.number),
            email=row.billing.email or None,
            status=status,
            total=round_amount(row.total, row.currency),
            currency=row.currency,
            items=tuple(
                Item(name=strip_html(line.name), quantity=line.quantity) for line in row.line_items
            ),
            placed_on=row.date_created.date() if row.date_created else None,
            refunded=round_amount(refunded, row.currency),
            shipments=parse_tracking_items(row.meta.get(TRACKING_META_KEY)) or None,
        )
        has_fulfillments = fulfillment_status in FULFILLMENT_STATUSES
        fetch_details = partial(self._fetch_details, order, row.id, has_fulfillments)
        return OrderRecord(order, str(row.customer_id), fetch_details)

    def _fetch_details(self, order: Order, order_id: int, has_fulfillments: bool) -> Order:
        """Return `order` with its tracking URLs, or unchanged if that request fails."""
        try:
            if has_fulfillments and (shipments := self._fetch_fulfillments(order_id)):
                return replace(order, shipments=shipments, tracking=None)
            if not all(shipment.url for shipment in order.shipments or ()):
                shipments = self._fetch_plugin_shipments(order_id)
                return replace(order, shipments=shipments or order.shipments)
        except ShopError as error:
            log.warning("Showing an order without its tracking URLs. %s", error)
        return order

    def _fetch_plugin_shipments(self, order_id: int) -> tuple[Shipment, ...]:
        """Fetch carrier names and URLs from the tracking plugin. The order has only a code."""
        path = f"wc-shipment-tracking/v3/orders/{order_id}/shipment-trackings"
        deadline = Deadline(TRACKING_TIMEOUT_SECONDS)
        return parse_tracking_items(self._api.fetch_resource(path, list[Any], deadline))

    def _fetch_fulfillments(self, order_id: int) -> tuple[Shipment, ...]:
        path, deadline = f"wc/v3/orders/{order_id}/fulfillments", Deadline(TRACKING_TIMEOUT_SECONDS)
        return tuple(
            Shipment(
                carrier=get_first_text(
                    fulfillment.meta, "_provider_name", "_shipment_provider", "_shipping_provider"
                ),
                number=get_first_text(fulfillment.meta, "_tracking_number"),
                url=get_first_text(fulfillment.meta, "_tracking_url"),
            )
            for fulfillment in self._api.fetch_resource(path, list[_Fulfillment], deadline)
            if fulfillment.is_fulfilled and not fulfillment.date_deleted
        )
