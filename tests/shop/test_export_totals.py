"""Orders whose item rows contradict their totals."""

import pytest

from chatapp.shop.orders.exports.snapshot import Snapshot
from tests.shop.sheets import SAMPLES, SHOPIFY, Sheet, parse_orders

ROW_PER_ITEM = "woocommerce-row-per-item.csv"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "orders.csv"


def get_items(order):
    return order.items, order.item_count, order.line_count


@pytest.mark.parametrize("filename", [SHOPIFY, ROW_PER_ITEM])
def test_truncation_at_any_row_yields_all_items_or_none(path, filename):
    expected = {order.number: get_items(order) for order in parse_orders(SAMPLES / filename)}
    for row_count in range(1, len(Sheet(filename).rows)):
        *complete, last = parse_orders(Sheet(filename).select_rows(*range(row_count)).save(path))
        assert all(get_items(order) == expected[order.number] for order in complete)
        assert get_items(last) in (expected[last.number], (None, None, None))


@pytest.mark.parametrize("rows", [(0, 2, 3), (0, 1, 1, 2, 3)], ids=["missing", "repeated"])
def test_contradicted_order_before_end_of_file_has_no_items(path, rows):
    first, second = parse_orders(Sheet(SHOPIFY).select_rows(*rows).save(path))
    assert (get_items(first), second.item_count) == ((None, None, None), 30)
    assert Snapshot(path).get_summary().endswith("1 whose totals contradict their items")


@pytest.mark.parametrize(
    ("cells", "expected_count"),
    [
        pytest.param({"Discount Amount": "14.00"}, None, id="discount hides missing line"),
        pytest.param({"Discount Amount": "5.00", "Total": "28.00"}, 2, id="free shipping"),
        pytest.param({"Taxes": "4.00"}, 2, id="prices include tax"),
        pytest.param({"Subtotal": "20", "Total": "25", "Lineitem discount": "8"}, 2, id="line"),
        pytest.param({"Subtotal": "", "Total": "47.00"}, None, id="no subtotal"),
        pytest.param({"Subtotal": "42,00", "Total": "47,00"}, None, id="decimal comma"),
        pytest.param({"Lineitem price": "n/a"}, 2, id="invalid price"),
    ],
)
def test_shopify_totals_account_for_discounts_and_tax(path, cells, expected_count):
    sheet = Sheet(SHOPIFY).select_rows(0)  # 2 items at 14.00
    defaults = {"Subtotal": "28.00", "Shipping": "5.00", "Taxes": "0.00", "Total": "33.00"}
    for column, value in (defaults | cells).items():
        sheet.set_cell(column, value)
    assert parse_orders(sheet.save(path))[0].item_count == expected_count


@pytest.mark.parametrize(
    "columns",
    [
        {"order_subtotal": ["40.00", "40.00"], "item_subtotal": ["19.00", "21.00"]},
        {"shipping_total": ["4.00"] * 2, "fee_total": ["0"] * 2, "tax_total": ["3.00"] * 2},
    ],
)
def test_woocommerce_totals_account_for_charges(path, columns):
    sheet = Sheet(ROW_PER_ITEM).map_column("order_total", lambda _: "45.00")
    for column, values in columns.items():
        sheet.add_column(column, *values)
    assert parse_orders(sheet.save(path))[0].item_count == 3
    assert parse_orders(sheet.select_rows(0).save(path))[0].item_count is None
