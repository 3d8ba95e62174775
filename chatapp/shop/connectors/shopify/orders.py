"""Orders from Shopify. The queries select no note, address, tag or risk level."""

from dataclasses import replace
from datetime import date, datetime
from functools import partial
from itertools import chain
from zoneinfo import ZoneInfo

from chatapp.shop.connectors.http import Deadline
from chatapp.shop.connectors.shopify.api import Node, ShopifyApi, quote_search_value
from chatapp.shop.connectors.shopify.status import (
    derive_status,
    get_successful_fulfillments,
    is_delivered,
)
from chatapp.shop.errors import ShopError
from chatapp.shop.money import round_amount
from chatapp.shop.orders.order import Item, Order, Shipment
from chatapp.shop.orders.source import OrderRecord, OrderSearchResult

MAX_PAGES = 10
ORDER_WINDOW_DAYS = 60  # The limit for an app without the read_all_orders scope.
IN_TRANSIT_STATUSES = ("shipped", "partly shipped")

# Shopify rejects a query that could cost over 1,000 points, so line items need a second query.
SEARCH_QUERY = """
query Orders($search: String!, $after: String, $withCustomer: Boolean!) {
  shop { ianaTimezone }
  currentAppInstallation { accessScopes { handle } }
  orders(query: $search, first: 100, after: $after, sortKey: CREATED_AT, reverse: true) {
    pageInfo { hasNextPage endCursor }
    nodes {
      id name confirmationNumber email createdAt cancelledAt sourceName requiresShipping
      displayFinancialStatus displayFulfillmentStatus
      customer @include(if: $withCustomer) { id }
      fulfillments { status displayStatus estimatedDeliveryAt trackingInfo { company number url } }
    }
  }
}"""
DETAILS_QUERY = """
query Order($id: ID!) {
  order(id: $id) {
    totalPriceSet { presentmentMoney { amount currencyCode } }
    totalRefundedSet { presentmentMoney { amount currencyCode } }
    lineItems(first: 100) { pageInfo { hasNextPage } nodes { name quantity currentQuantity } }
  }
}"""


def can_read_all_orders(data: Node) -> bool:
    """Return whether the access scopes in `data` allow reading orders of any age."""
    return {"handle": "read_all_orders"} in data["currentAppInstallation"]["accessScopes"]


class ShopifyOrders:
    """The searches for an `OrderSource`. They raise `ShopError` if a request fails."""

    def __init__(self, api: ShopifyApi) -> None:
        self._api = api

    def search_by_email(self, email: str) -> OrderSearchResult:
        result = self._search_orders(f"email:{quote_search_value(email)}", with_customer=False)
        if result.records and not any(record.order.email for record in result.records):
            raise ShopError(
                "Shopify hides the email on orders. Give the app access to protected customer data."
            )
        return result

    def search_by_customer_id(self, customer_id: str) -> OrderSearchResult:
        return self._search_orders(f"customer_id:{int(customer_id)}", with_customer=True)

    def _search_orders(self, search: str, *, with_customer: bool) -> OrderSearchResult:
        deadline, cursor = Deadline(), None
        records: list[OrderRecord] = []
        for _ in range(MAX_PAGES):
            data = self._api.execute_query(
                SEARCH_QUERY, deadline, search=search, after=cursor, withCustomer=with_customer
            )
            timezone, page_info = ZoneInfo(data["shop"]["ianaTimezone"]), data["orders"]["pageInfo"]
            records += [self._build_record(node, timezone) for node in data["orders"]["nodes"]]
            if not page_info["hasNextPage"]:
                break
            cursor = page_info["endCursor"]
        return OrderSearchResult(
            records,
            is_truncated=page_info["hasNextPage"],
            window_days=None if can_read_all_orders(data) else ORDER_WINDOW_DAYS,
        )

    def _build_record(self, node: Node, timezone: ZoneInfo) -> OrderRecord:
        status, fulfillments = derive_status(node), get_successful_fulfillments(node)
        estimates = [
            _parse_local_date(fulfillment["estimatedDeliveryAt"], timezone)
            for fulfillment in fulfillments
            if fulfillment["estimatedDeliveryAt"] and not is_delivered(fulfillment)
        ]
        is_in_transit = status in IN_TRANSIT_STATUSES
        order = Order(
            number=node["name"],
            confirmation_number=node["confirmationNumber"],
            email=node["email"],
            status=status,
            placed_on=_parse_local_date(node["createdAt"], timezone),
            shipments=tuple(chain.from_iterable(map(_build_shipments, fulfillments))),
            estimated_delivery=max(estimates) if estimates and is_in_transit else None,
        )
        customer_id = node["customer"]["id"].rpartition("/")[2] if node.get("customer") else None
        return OrderRecord(order, customer_id, partial(self._fetch_details, order, node["id"]))

    def _fetch_details(self, order: Order, order_gid: str) -> Order:
        """Return `order` with its totals and line items."""
        node = self._api.execute_query(DETAILS_QUERY, Deadline(), id=order_gid)["order"]
        # The presentment currency is the one that the customer paid in.
        total = node["totalPriceSet"]["presentmentMoney"]
        refunded = node["totalRefundedSet"]["presentmentMoney"]
        currency, lines = total["currencyCode"], node["lineItems"]["nodes"]
        # Omit removed and refunded lines, unless no line would remain.
        field = "currentQuantity" if any(line["currentQuantity"] for line in lines) else "quantity"
        items = (Item(name=line["name"], quantity=line[field]) for line in lines if line[field])
        return replace(
            order,
            total=round_amount(total["amount"], currency),
            refunded=round_amount(refunded["amount"], currency),
            currency=currency,
            items=tuple(items),
            more_items=node["lineItems"]["pageInfo"]["hasNextPage"],
        )


def _parse_local_date(timestamp: str, timezone: ZoneInfo) -> date:
    return datetime.fromisoformat(timestamp).astimezone(timezone).date()


def _build_shipments(fulfillment: Node) -> list[Shipment]:
    display_status = fulfillment["displayStatus"]
    progress = display_status and display_status.lower().replace("_", " ")
    return [
        Shipment(carrier=info["company"], number=info["number"], url=info["url"], progress=progress)
        for info in fulfillment["trackingInfo"]
    ] or [Shipment(progress=progress)]
