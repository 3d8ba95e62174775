"""Parsing that the WooCommerce connector and the WooCommerce export share."""

from collections.abc import Mapping
from typing import Any

from chatapp.shop.orders.order import Shipment, Status

STATUSES: Mapping[str, Status] = frozendict(
    {
        "cancelled": "cancelled",
        "refunded": "refunded",
        "completed": "completed",
        "pending": "awaiting payment",
        "processing": "not shipped yet",
        "on-hold": "on hold",
        "failed": "payment failed",
        # Tracking plugins add these.
        "partial-shipped": "partly shipped",
        "shipped": "shipped",
        "delivered": "delivered",
    }
)
TRACKING_META_KEY = "_wc_shipment_tracking_items"


def parse_tracking_items(tracking_items: Any) -> tuple[Shipment, ...]:
    """Parse a tracking plugin's data. Ignore an unknown shape, so that the order still loads."""
    if isinstance(tracking_items, dict):  # PHP encodes a list as an object after a deletion.
        tracking_items = list(tracking_items.values())
    if not isinstance(tracking_items, list):
        return ()
    return tuple(
        Shipment(
            carrier=get_first_text(item, "custom_tracking_provider", "tracking_provider"),
            number=number,
            url=get_first_text(item, "tracking_link", "custom_tracking_link"),
        )
        for item in tracking_items
        if isinstance(item, dict) and (number := get_first_text(item, "tracking_number"))
    )


def get_first_text(mapping: dict[str, Any], *keys: str) -> str | None:
    """Return the first non-empty string or integer under `keys`, as a string."""
    values = (mapping.get(key) for key in keys)
    return next((str(value) for value in values if value and isinstance(value, str | int)), None)
