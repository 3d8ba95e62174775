"""Shop features: orders, products and help articles.

The imports are lazy, so that the help ingestion subprocess does not load the rest of the chat.
"""

lazy from chatapp.shop.orders.order import Item, Order, Shipment
lazy from chatapp.shop.orders.tool import add_orders

__all__ = ["Item", "Order", "Shipment", "add_orders"]
