"""Sam's three orders. Cancellations and returns are stored, so they survive a restart."""

import re
from dataclasses import replace
from datetime import date, timedelta

from chatapp.db.blobs import BlobStore
from chatapp.demo.catalog import get_products
from chatapp.shop import Item, Order, Shipment


class OrderRepository:
    """A fake of a shop's order system."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def find_by_email(self, email: str) -> list[Order]:
        """Return the orders of `email`, which is unique per browser, or sam@example.com."""
        if not re.fullmatch(r"sam(\+\w+)?@example\.com", email):
            return []
        today, day = date.today(), timedelta(days=1)
        tent = replace(
            _build_order("1001", email, "tent", today - 3 * day),
            status="shipped",
            shipments=(Shipment(carrier="Parcelway", number="FH44719920"),),
            estimated_delivery=today + 2 * day,
        )
        pack = _build_order("1002", email, "pack", today - day)
        if self.has_action("cancelled", pack):
            pack = replace(pack, status="cancelled", refunded=pack.total)
        else:
            pack = replace(pack, estimated_delivery=today + 5 * day)
        boots = replace(_build_order("0987", email, "boots", today - 16 * day), status="delivered")
        return [tent, pack, boots]

    def has_action(self, action: str, order: Order) -> bool:
        """Return whether `action` ("cancelled" or "returned") is recorded for `order`."""
        return self._blobs.get(_build_key(action, order)) is not None

    def try_record_action(self, action: str, order: Order, call_id: str) -> bool:
        """Record `action` for `order`. Return False if another `call_id` already did."""
        self._blobs.update(_build_key(action, order), lambda existing: existing or call_id.encode())
        return self._blobs.get(_build_key(action, order)) == call_id.encode()


def _build_key(action: str, order: Order) -> str:
    return f"demo {action} {order.email} {order.number}"


def _build_order(number: str, email: str, slug: str, placed_on: date) -> Order:
    product = get_products("en")[slug]
    return Order(
        number=number,
        email=email,
        status="not shipped yet",
        total=product.price,
        currency=product.currency,
        items=(Item(name=product.name),),
        placed_on=placed_on,
    )
