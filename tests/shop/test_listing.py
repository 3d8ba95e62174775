from datetime import date, timedelta

from chatapp.shop import Order
from chatapp.shop.orders.listing import select_orders
from chatapp.shop.orders.source import OrderRecord


def select_indexes(*statuses, days_apart=1):
    """Build an order for each of `statuses`, newest first, and return the selected indexes."""
    records = []
    for index, status in enumerate(statuses):
        placed_on = date.today() - timedelta(days=index * days_apart)
        order = Order(number=str(index), email=None, status=status, placed_on=placed_on)
        records.append(OrderRecord(order))
    return [int(record.order.number) for record in select_orders(records)]


def test_pending_order_is_listed_first_regardless_of_age():
    assert select_indexes(*["delivered"] * 7, "not shipped yet") == [7, 0, 1, 2, 3]
    assert select_indexes(*["shipped"] * 12, "on hold")[0] == 12


def test_list_grows_to_fit_open_orders():
    assert select_indexes("refunded", *["shipped", "awaiting payment"] * 3) == [2, 4, 6, 1, 3, 5]


def test_list_is_capped_at_ten_orders():
    assert len(select_indexes(*["not shipped yet"] * 30)) == 10


def test_old_shipped_order_counts_as_closed():
    assert select_indexes("refunded", *["shipped"] * 6, days_apart=100) == [0, 1, 2, 3, 4]
