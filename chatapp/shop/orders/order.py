"""The customer-visible order model."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

type Status = Literal[
    "awaiting payment",
    "payment failed",
    "on hold",
    "not shipped yet",
    "partly shipped",
    "shipped",
    "delivered",
    "completed",
    "cancelled",
    "refunded",
    "other",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """One line of an order. Shops that sell by length or weight have fractional quantities."""

    name: str
    quantity: int | float = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Shipment:
    """One parcel. A `url` that is not HTTP(S) is dropped, because it is rendered as a link."""

    carrier: str | None = None
    number: str | None = None
    url: str | None = None
    progress: str | None = None  # The shop's delivery status, such as "out for delivery".

    def __post_init__(self) -> None:
        if self.url is not None and not re.fullmatch(r"(?i)https?://\S.*", self.url):
            object.__setattr__(self, "url", None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    """An order. The model and the customer see every field. None means unknown.

    By default, the counts are derived from `items`, and `tracking` from `shipments`.
    """

    number: str
    email: str | None
    status: Status
    confirmation_number: str | None = None
    total: Decimal | None = None  # Before refunds.
    currency: str | None = None
    items: tuple[Item, ...] | None = None
    more_items: bool = False  # `items` is truncated.
    item_count: int | None = None  # The sum of all quantities.
    line_count: int | None = None
    placed_on: date | None = None
    refunded: Decimal | None = None
    shipments: tuple[Shipment, ...] | None = None
    tracking: tuple[str, ...] | None = None
    estimated_delivery: date | None = None

    def __post_init__(self) -> None:
        if self.items is not None and not self.more_items and self.line_count is None:
            object.__setattr__(self, "line_count", len(self.items))
            if self.item_count is None and not any(item.quantity % 1 for item in self.items):
                item_count = int(sum(item.quantity for item in self.items))
                object.__setattr__(self, "item_count", item_count)
        if self.shipments and self.tracking is None:
            numbers = tuple(shipment.number for shipment in self.shipments if shipment.number)
            object.__setattr__(self, "tracking", numbers or None)


def normalize_order_number(number: str) -> str:
    """Normalize case, character width and the "#" prefix: " #EN1001" becomes "en1001"."""
    return unicodedata.normalize("NFKC", number).strip().removeprefix("#").strip().casefold()


def normalize_order_email(email: str | None) -> str:
    """Strip and lower-case an email from a shop or an account.

    Unlike typed input, it gets no Unicode normalization, which could merge two distinct addresses.
    """
    return (email or "").strip().lower()
