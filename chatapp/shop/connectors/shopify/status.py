"""Derivation of an order's `Status` from Shopify's payment, fulfillment and delivery states."""

from chatapp.shop.connectors.shopify.api import Node
from chatapp.shop.orders.order import Status

UNSHIPPED_STATUSES = {"UNFULFILLED", "IN_PROGRESS", "OPEN", "PENDING_FULFILLMENT", "SCHEDULED"}


def get_successful_fulfillments(order: Node) -> list[Node]:
    """Return the fulfillments of `order`, except failed or cancelled ones (void tracking)."""
    return [
        fulfillment for fulfillment in order["fulfillments"] if fulfillment["status"] == "SUCCESS"
    ]


def is_delivered(fulfillment: Node) -> bool:
    """Return whether `fulfillment` was delivered or picked up."""
    return fulfillment["displayStatus"] in ("DELIVERED", "PICKED_UP")


def derive_status(order: Node) -> Status:
    """Return the status of the first rule that matches `order`."""
    if order["cancelledAt"]:
        return "cancelled"
    match order["displayFinancialStatus"], order["displayFulfillmentStatus"]:
        case "REFUNDED", _:
            return "refunded"
        case _, "FULFILLED":
            return _derive_fulfilled_status(order)
        case _, "PARTIALLY_FULFILLED":
            return "partly shipped"
        case "VOIDED" | "EXPIRED", _:
            return "payment failed"
        case "PENDING", _:
            return "awaiting payment"
        case _, "FULFILLMENT_NOT_REQUIRED":
            return "completed"
        case _, "ON_HOLD":
            return "on hold"
        case _, fulfillment_status if fulfillment_status in UNSHIPPED_STATUSES:
            return "not shipped yet"
    return "other"


def _derive_fulfilled_status(order: Node) -> Status:
    fulfillments = get_successful_fulfillments(order)
    if fulfillments and all(map(is_delivered, fulfillments)):
        return "delivered"
    if any(fulfillment["trackingInfo"] for fulfillment in fulfillments):
        return "shipped"
    return "shipped" if order["requiresShipping"] and order["sourceName"] != "pos" else "completed"
