import csv
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic_core import to_jsonable_python

from chatapp.shop.orders.exports import dates
from chatapp.shop.orders.exports.snapshot import Snapshot
from chatapp.shop.orders.order import normalize_order_number
from tests.shop.sheets import (
    EXPECTED,
    SAMPLES,
    SHOPIFY,
    WOOCOMMERCE,
    Sheet,
    get_export_error,
    parse_orders,
)

with_both_layouts = pytest.mark.parametrize("filename", [SHOPIFY, WOOCOMMERCE])
DATE_COLUMN = {SHOPIFY: "Created at", WOOCOMMERCE: "order_date"}
AMOUNT_COLUMNS = {SHOPIFY: ["Total", "Refunded Amount"], WOOCOMMERCE: ["order_total"]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "orders.csv"


def assert_matches_sample(path, filename):
    expected, actual = EXPECTED[filename]["orders"], to_jsonable_python(parse_orders(path))
    assert [{field: order[field] for field in expected[0]} for order in actual] == expected


@with_both_layouts
def test_sample_export_parses_to_expected_orders(filename):
    assert_matches_sample(SAMPLES / filename, filename)


@with_both_layouts
def test_sample_lookups_find_expected_orders(filename):
    snapshot = Snapshot(SAMPLES / filename)
    for lookup in EXPECTED[filename]["lookups"]:
        orders = snapshot.find_by_email(lookup["email"])
        numbers = {normalize_order_number(order.number): order.number for order in orders}
        assert numbers.get(normalize_order_number(lookup["number"])) == lookup["finds"]


@with_both_layouts
def test_lookup_returns_parsed_order_without_private_fields(filename):
    snapshot = Snapshot(SAMPLES / filename)
    for order in filter(lambda order: order.email, parse_orders(SAMPLES / filename)):
        actual = snapshot.find_by_email(order.email)
        assert repr(order) in repr(actual)
        assert not [text for text in EXPECTED[filename]["never_show"] if text in repr(actual)]


@pytest.mark.parametrize(
    ("times", "expected_numbers"),
    [
        (["9:05", "11:00", "10:00"], ["1000", "1001", "999"]),
        (["1:00 PM", "12:30 AM", "12:30 PM"], ["999", "1001", "1000"]),
        (["", "", ""], ["1001", "1000", "999"]),
    ],
)
def test_same_day_orders_sort_by_time_then_number(path, times, expected_numbers):
    sheet = Sheet(WOOCOMMERCE).select_rows(0, 0, 0)
    for row, time in enumerate(times):
        sheet.set_cell("order_number", str(999 + row), row).set_cell(
            "order_date", f"2026-11-15 {time}", row
        )
    actual = Snapshot(sheet.save(path)).find_by_email("tom.ashdown@example.com")
    assert [order.number for order in actual] == expected_numbers


def test_summary_reports_counts_and_date_range():
    assert Snapshot(SAMPLES / WOOCOMMERCE).get_summary() == (
        "WooCommerce export, 12 orders from 2026-11-03 to 2027-01-01, 1 without an email, "
        "unknown statuses: 'awaiting-stock' (1)"
    )


@with_both_layouts
@pytest.mark.parametrize(
    "save_options",
    [
        {"encoding": "utf-8-sig"},
        {"encoding": "utf-16", "delimiter": "\t"},
        {"delimiter": ";"},
        {"delimiter": "\t"},
        {"lineterminator": "\r", "quoting": csv.QUOTE_ALL},
    ],
)
def test_csv_dialect_is_detected(path, filename, save_options):
    assert_matches_sample(Sheet(filename).save(path, **save_options), filename)


@with_both_layouts
def test_preamble_blank_rows_and_reordered_columns_are_accepted(path, filename):
    sheet = Sheet(filename)
    sheet.preamble = [["sep=;"], ['Orders, 10" and up'], ["Name", "Total"], []]
    sheet.header = [f"{column.upper().replace('_', ' ')} " for column in reversed(sheet.header)]
    sheet.rows = [row[::-1] for row in sheet.rows]
    sheet.rows[4:4] = [[], ["  "], [""] * len(sheet.header), sheet.header]
    assert_matches_sample(sheet.save(path, delimiter=";"), filename)


@with_both_layouts
@pytest.mark.parametrize(
    "date_format",
    [
        "{0:%d/%m/%Y %H:%M}",
        "{0.month}/{0.day}/{0:%y %I:%M:%S %p}",
        "{0:%d.%m.%Y}",
        "{0:%Y/%m/%d %H:%M:%S}",
        "{0:%Y-%m-%dT%H:%M:%S}-05:00",
        "{0.day} {0:%b %Y}",
        "{0:%B %d, %Y}",
        "{1:.6f}",
        "{0:%d-%m-%y %H.%M}",
        "{0.day}. {0.month}. {0:%Y %H:%M}",
        "{0:%Y. %m. %d. %H:%M}",
        "{0:%d %b %y}",
        "{0:%A, %B %d, %Y at %I:%M} p.m.",
        "{0.year}年{0.month}月{0.day}日",
    ],
)
def test_date_format_is_parsed(path, filename, date_format):
    def reformat_date(text):
        timestamp = datetime.fromisoformat(text[:19])
        return date_format.format(
            timestamp, (timestamp - datetime(1899, 12, 30)).total_seconds() / 86400
        )

    assert_matches_sample(
        Sheet(filename).map_column(DATE_COLUMN[filename], reformat_date).save(path), filename
    )


@with_both_layouts
@pytest.mark.parametrize(
    "format_amount",
    [
        lambda amount: f"{amount:g}",
        lambda amount: f"{amount:g}".replace(".", ","),
        lambda amount: f"{amount:,g}",
        lambda amount: f"{amount:,g}".translate(str.maketrans(",.", ".,")),
        lambda amount: f"{amount:,.2f} €".translate(str.maketrans(",.", "\u202f,")),
        lambda amount: f"${amount:,.2f}",
        lambda amount: f"{amount:.2f} kr".replace(".", ","),
        lambda amount: f"₪{amount:.2f}",
        lambda amount: f"{amount:.6E}",
    ],
)
def test_amount_format_is_parsed(path, filename, format_amount):
    sheet = Sheet(filename)
    for column in AMOUNT_COLUMNS[filename]:
        sheet.map_column(column, lambda text: format_amount(float(text)))
    assert_matches_sample(sheet.save(path, delimiter=";"), filename)


def test_shopify_rows_parse_in_any_order(path):
    sheet = Sheet(SHOPIFY).set_cell("Email", "", row=1).set_cell("Created at", "", row=1)
    sheet.rows.sort(key=lambda row: row[sheet.header.index("Lineitem name")])
    actual, expected = (
        {replace(order, items=frozenset(order.items)) for order in parse_orders(file)}
        for file in (sheet.save(path), SAMPLES / SHOPIFY)
    )
    assert actual == expected


@pytest.mark.parametrize(
    ("filename", "column", "value", "field", "expected"),
    [
        (WOOCOMMERCE, "order_number", "301.0", "number", "301"),
        (WOOCOMMERCE, "order_number", "00301", "number", "00301"),
        (WOOCOMMERCE, "status", "WC-On-Hold", "status", "on hold"),
        (WOOCOMMERCE, "billing_email", "'+Tom@example.com", "email", "+tom@example.com"),
        (WOOCOMMERCE, "billing_email", "n/a", "email", None),
        (
            WOOCOMMERCE,
            "line_item_1",
            "name:a|quantity:9|product_id:1|sku:|quantity:4|",
            "item_count",
            5,
        ),
        (
            WOOCOMMERCE,
            "line_item_1",
            "name:Linen|product_id:1|sku:|quantity:1.5|",
            "item_count",
            None,
        ),
        (WOOCOMMERCE, "line_item_1", "", "line_count", 1),
        (
            WOOCOMMERCE,
            "refund_items",
            "amount:2|reason:a;amount:9|b|date:x",
            "refunded",
            Decimal(2),
        ),
        (WOOCOMMERCE, "meta:_wc_shipment_tracking_items", "a:1:{}", "tracking", None),
        (WOOCOMMERCE, "meta:_wc_shipment_tracking_items", '[{"code": 1}]', "tracking", None),
        (WOOCOMMERCE, "order_date", "5/5/2026", "placed_on", date(2026, 5, 5)),
        pytest.param(WOOCOMMERCE, "order_notes", "x" * 200_000, "number", "301", id="long notes"),
        (SHOPIFY, "Financial Status", "voided", "status", "payment failed"),
        (SHOPIFY, "Financial Status", "expired", "status", "payment failed"),
        (SHOPIFY, "Fulfillment Status", "restocked", "status", "other"),
        (SHOPIFY, "Lineitem requires shipping", "WAHR", "status", "not shipped yet"),
    ],
)
def test_unusual_cell_is_parsed(path, filename, column, value, field, expected):
    [order] = parse_orders(Sheet(filename).select_rows(0).set_cell(column, value).save(path))
    assert getattr(order, field) == expected


def test_three_decimal_currency_keeps_precision(path):
    sheet = (
        Sheet(WOOCOMMERCE)
        .select_rows(0)
        .set_cell("order_currency", "KWD")
        .set_cell("order_total", "1.265")
    )
    assert str(parse_orders(sheet.save(path))[0].total) == "1.265"


def test_missing_optional_column_parses_as_none(path):
    assert (
        parse_orders(Sheet(WOOCOMMERCE).drop_column("refund_items").save(path))[1].refunded is None
    )


@pytest.mark.parametrize(
    ("filename", "column", "value", "cause"),
    [
        (WOOCOMMERCE, "order_date", "03/11/2026", "day or its month first"),
        (WOOCOMMERCE, "order_date", "2026-02-30", "not a date"),
        (WOOCOMMERCE, "order_date", "2026-11-03 25:00", "not a date"),
        (WOOCOMMERCE, "order_total", "1,260", "thousands or decimals"),
        (WOOCOMMERCE, "order_total", "1.26E+03", "not an amount"),
        (WOOCOMMERCE, "order_total", "NaN", "not an amount"),
        (WOOCOMMERCE, "order_total", "Dez 95", "not an amount"),
        (WOOCOMMERCE, "order_total", "", "not an amount"),
        (WOOCOMMERCE, "order_number", "2.02612E+11", "reformatted"),
        (WOOCOMMERCE, "order_number", "1,301", "reformatted"),
        (WOOCOMMERCE, "order_currency", "£", "not a currency"),
        (WOOCOMMERCE, "line_item_1", "2 teapots", "quantity"),
        (WOOCOMMERCE, "refund_items", "5.00", "amount, reason and date"),
        (SHOPIFY, "Name", "", "is empty"),
        (SHOPIFY, "Cancelled at", "N/A", "not a date"),
        (SHOPIFY, "Lineitem quantity", "two", "whole number"),
        (SHOPIFY, "Lineitem requires shipping", "maybe", "true nor false"),
    ],
)
def test_cell_error_reports_line_and_value(path, filename, column, value, cause):
    message = get_export_error(Sheet(filename).select_rows(0).set_cell(column, value).save(path))
    assert f"line 2: {column.replace('line_item_', 'line item ')} {value!r}" in message
    assert cause in message


def test_error_line_number_counts_physical_lines(path):
    sheet = Sheet(SHOPIFY).set_cell("Total", "?", row=3)
    sheet.preamble = [["Orders"]]
    assert "line 8: Total" in get_export_error(sheet.save(path))


@pytest.mark.parametrize(
    "date_format", ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d", "%d/%m/%y", "%d.%m.%y"]
)
def test_two_digit_year_is_not_parsed_as_day(path, date_format, monkeypatch):
    class FrozenDatetime(datetime):
        @classmethod
        def now(cls):
            return cls(2027, 1, 4)

    def save_dates(*days):
        sheet = Sheet(WOOCOMMERCE).select_rows(*range(len(days)))
        for row, day in enumerate(days):
            sheet.set_cell("order_date", day.strftime(date_format), row)
        return sheet.save(path)

    monkeypatch.setattr(dates, "datetime", FrozenDatetime)
    dates.parse_date_candidates.cache_clear()
    ambiguous, unambiguous = date(2026, 12, 24), date(2026, 12, 31)
    assert {order.placed_on for order in parse_orders(save_dates(ambiguous, unambiguous))} == {
        ambiguous,
        unambiguous,
    }
    assert "may have its day or its year first" in get_export_error(save_dates(ambiguous))
    assert "its year first" in get_export_error(save_dates(date(2019, 3, 14), date(2018, 11, 25)))
    old_dates = {date(2019, 3, 14), date(2019, 3, 31)}
    assert {order.placed_on for order in parse_orders(save_dates(*old_dates))} == old_dates


def test_inconsistent_date_field_order_is_rejected(path):
    sheet = (
        Sheet(WOOCOMMERCE)
        .set_cell("order_date", "31/01/2026")
        .set_cell("order_date", "01/31/2026", row=1)
    )
    assert "'01/31/2026' is not day first" in get_export_error(sheet.save(path))


@with_both_layouts
def test_duplicate_order_is_rejected(path, filename):
    assert "twice" in get_export_error(Sheet(filename).select_rows(0, 3, 0).save(path))


def test_missing_file_is_rejected(path):
    assert "No such file" in get_export_error(path)


def test_file_without_orders_is_rejected(path):
    assert "no orders" in get_export_error(Sheet(WOOCOMMERCE).select_rows().save(path))


def test_missing_required_column_is_rejected(path):
    sheet = Sheet(SHOPIFY).drop_column("Cancelled at")
    assert "lacks 'Cancelled at'" in get_export_error(sheet.save(path))


def test_shopify_order_without_total_is_rejected(path):
    assert "has a Total" in get_export_error(Sheet(SHOPIFY).select_rows(1, 2).save(path))


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda content: b"", "no header row"),
        (lambda content: content[:-20], "the header has 87 cells"),
        (lambda content: content[: content.rindex(b"Mozilla")], "cut short"),
        (lambda content: content.replace(b"paid_date", b"order_date"), "two columns"),
    ],
)
def test_corrupt_file_is_rejected(path, corrupt, cause):
    path.write_bytes(corrupt((SAMPLES / WOOCOMMERCE).read_bytes()))
    assert cause in get_export_error(path)


def test_advanced_order_export_layout_is_rejected(path):
    path.write_text("Order Number,Order Status,Order Date,Email (Billing)\n")
    assert "Advanced Order Export" in get_export_error(path)
