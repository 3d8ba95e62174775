"""The interface between an order backend and the order tools.

A shop's search matches loosely, so its results are filtered here by exact comparison.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from chatapp.shop.orders.order import Order, normalize_order_email, normalize_order_number


@dataclass(frozen=True)
class OrderRecord:
    """An order as a search returned it. It may belong to any customer."""

    order: Order
    customer_id: str | None = None
    # Fetches the fields that the search omitted. Called only after authorization.
    fetch_details: Callable[[], Order] | None = None

    def load_order(self) -> Order:
        """Return the order with all its fields. Raise `ShopError` if a request fails."""
        return self.fetch_details() if self.fetch_details else self.order


@dataclass(frozen=True)
class OrderSearchResult:
    """The records that a search returned, newest first, and why an order may be missing."""

    records: list[OrderRecord]
    is_truncated: bool = False  # The search stopped at its page limit.
    window_days: int | None = None  # The shop hides orders older than this.
    is_from_export: bool = False  # A file may be stale, or truncated by a stalled upload.

    def filter_by_email(self, email: str) -> OrderSearchResult:
        """Keep the orders whose normalized email equals `email`."""
        records = [
            record for record in self.records if normalize_order_email(record.order.email) == email
        ]
        return replace(self, records=records)

    def filter_by_customer_id(self, customer_id: str) -> OrderSearchResult:
        """Keep the orders of the platform's customer `customer_id`."""
        records = [record for record in self.records if record.customer_id == customer_id]
        return replace(self, records=records)

    def find_by_number(self, number: str) -> OrderRecord | None:
        """Return the record whose whole order number or confirmation number is `number`."""
        number = normalize_order_number(number)
        for record in self.records:
            aliases = record.order.number, record.order.confirmation_number
            if number in (normalize_order_number(alias) for alias in aliases if alias):
                return record
        return None


@dataclass(frozen=True)
class OrderSource:
    """The searches that a backend offers. They may match loosely, and raise `ShopError`."""

    search_by_email: Callable[[str], OrderSearchResult]
    search_by_customer_id: Callable[[str], OrderSearchResult] | None = None
    customer_id_prefix: str = ""  # Marks a `Customer.id` as one of this platform's.

    def find_by_email(self, email: str) -> OrderSearchResult:
        """Return the orders whose normalized email equals `email`."""
        return self.search_by_email(email).filter_by_email(email)
