"""Item names and tracking in exports, and encoding detection."""

from decimal import Decimal

import pytest

from chatapp.shop import Item, Shipment
from chatapp.shop.orders.exports import table
from tests.shop.sheets import SAMPLES, SHOPIFY, WOOCOMMERCE, Sheet, get_export_error, parse_orders

ROW_PER_ITEM = "woocommerce-row-per-item.csv"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "orders.csv"


def test_item_names_are_parsed():
    assert parse_orders(SAMPLES / SHOPIFY)[0].items[1] == Item(
        name='Skillet, 10" cast iron', quantity=1
    )
    assert parse_orders(SAMPLES / WOOCOMMERCE)[9].items == (
        Item(name="Cup + Saucer", quantity=2),
        Item(name="Tasting Box | Winter: 6 teas", quantity=1),
    )


def test_item_name_falls_back_to_line_item_cell(path):
    sheet = Sheet(WOOCOMMERCE).select_rows(2).drop_column("Product Item 1 Name")
    assert parse_orders(sheet.save(path))[0].items[0].name == "Tasting Box | Winter: 6 teas"


def test_items_are_counted_without_name_column(path):
    order = parse_orders(Sheet(SHOPIFY).drop_column("Lineitem name").save(path))[0]
    assert (order.items, order.item_count, order.line_count) == (None, 6, 3)


def test_row_per_item_layout_is_parsed(path):
    sheet = Sheet(ROW_PER_ITEM).select_rows(0, 0, 1).set_cell("order_number", "72", row=1)
    first, second = parse_orders(sheet.set_cell("item_quantity", "0,5", row=1).save(path))
    assert (first.number, first.total, first.item_count) == ("71", Decimal("38.00"), 3)
    assert [item.name for item in first.items] == ["Mug", "Teapot"]
    assert second.items == (Item(name="Mug", quantity=0.5),)


def test_row_per_item_layout_rejects_duplicate_order(path):
    assert "twice" in get_export_error(
        Sheet(ROW_PER_ITEM).set_cell("status", "completed").save(path)
    )
    assert "twice" in get_export_error(
        Sheet(ROW_PER_ITEM).select_rows(0, 1, 0).set_cell("order_number", "72", 1).save(path)
    )


def test_row_per_item_layout_accepts_adjacent_identical_rows(path):
    sheet = Sheet(ROW_PER_ITEM).set_cell("order_total", "36.00").select_rows(0, 0)
    [order] = parse_orders(sheet.set_cell("status", "Processing").save(path))
    assert order.item_count == 4


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", ["Größe", "“Zoë” – 5 €", "é"])
def test_encoding_is_detected(path, encoding, name):
    sheet = Sheet(ROW_PER_ITEM).set_cell("item_name", name, row=1)
    assert parse_orders(sheet.save(path, encoding, delimiter=";"))[0].items[1].name == name


def test_utf8_is_detected_when_sample_ends_inside_character(path, monkeypatch):
    size = Sheet(ROW_PER_ITEM).set_cell("item_name", "茶壺", row=1).save(path).stat().st_size
    for sample_size in range(size - 30, size):
        monkeypatch.setattr(table, "MAX_SAMPLE_BYTES", sample_size)
        assert parse_orders(path)[0].items[1].name == "茶壺"


def test_cp1252_beyond_encoding_sample_is_rejected(path, monkeypatch):
    monkeypatch.setattr(table, "MAX_SAMPLE_BYTES", 50)
    sheet = Sheet(ROW_PER_ITEM).set_cell("item_name", "Größe", row=1)
    assert 'save it as "CSV UTF-8"' in get_export_error(sheet.save(path, "cp1252"))


def test_tracking_plugin_cell_is_parsed():
    assert parse_orders(SAMPLES / WOOCOMMERCE)[0].shipments == (
        Shipment(carrier="Royal Mail", number="ZZ000000015GB"),
    )


@pytest.mark.parametrize("filename", [SHOPIFY, ROW_PER_ITEM])
@pytest.mark.parametrize("column", ["Tracking Number", "meta:_tracking_number", "Tracking"])
def test_tracking_columns_are_merged_across_rows(path, filename, column):
    sheet = (
        Sheet(filename)
        .add_column(column, "A1, B2", "A1")
        .add_column("Tracking Company", "UPS", "UPS")
    )
    assert parse_orders(sheet.save(path))[0].shipments == (
        Shipment(carrier="UPS", number="A1"),
        Shipment(carrier="UPS", number="B2"),
    )


@pytest.mark.parametrize("number", ["9.40011E+21", "9,40011E+21", "N/A"])
def test_invalid_tracking_number_is_dropped(path, number):
    url = "https://carrier.example/t?a=1,2"
    sheet = Sheet(SHOPIFY).add_column("Tracking No.", number).add_column("Tracking URL", url)
    assert parse_orders(sheet.save(path))[0].shipments == (Shipment(url=url),)
