"""Bidirectional text: block direction, and isolation of grouped numbers."""

import pytest

from chatapp.markdown import direction, plain_html, render

from .dom import DomClient, parse_html, serialize_content, split_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DHL ستقوم بتوصيل طلبك", "rtl"),
        ("iPhone 15 Pro זמין עכשיו במלאי", "rtl"),
        ("راجع https://shop.example/help/returns-and-refunds أو help@shop.example", "rtl"),
        ("SK-1001 SK-1002 SK-1003 متوفرة", "rtl"),
        ("مرحبا is how we say hello", "ltr"),
        ("Hello", "ltr"),
        ("٠٥٥ 123", "ltr"),
        ("", "ltr"),
    ],
)
def test_direction_follows_majority_of_words(text, expected):
    assert direction(text) == expected


@pytest.mark.parametrize(
    ("text", "expected_directions"),
    [
        ("DHL ستقوم بتوصيل طلبك\n\nThanks", ["rtl", "auto"]),
        ("مرحبا is how we say hello", ["ltr"]),
        ("We say مرحبا for hello", ["auto"]),
        ("## DHL في الطريق\n- DHL Express\n- يصل طلبك غدا صباحا", ["rtl", "rtl"]),
        ("Your two parcels are here:\n| SKU | الحالة |\n|-|-|\n| 1 | تم الشحن |", ["auto", "rtl"]),
        ("- Red\n" * 12 + "- لون أحمر جميل\n" * 30, ["rtl"]),
    ],
)
def test_block_direction_is_set_while_streaming(text, expected_directions):
    client = DomClient().feed(*split_text(text, 3))
    assert [block.get("dir") for block in client.root] == expected_directions
    assert serialize_content(client.close().root) == serialize_content(parse_html(render(text)))


def test_bilingual_table_is_not_replaced_on_every_row():
    text = "| A | B |\n|-|-|\n" + "| red hat | قبعة حمراء |\n" * 200
    client = DomClient().feed(*split_text(text, 4))
    assert sum(patch.swap == "outerHTML" for patch in client.patches) < 12


@pytest.mark.parametrize(
    "number",
    [
        *("9400 1118 9922 3344", "+966 11 234 5678", "+966112345678", "(011) 234-5678"),
        *("٠٥٥ ١٢٣ ٤٥٦٧", "1Z 999 AA1 01 2345", "2027-01-15", "1\u202f234,50"),
        *("-5°C", "\u22125.5 °F", "+5°C", "25°C", "-٥٫٥℃", "5-10°C", "-5°C/-10°C", "-5°", "±2"),
        *("-5", "-20%", "-$5.00", "-5kg"),
    ],
)
def test_grouped_number_is_isolated_as_ltr(number):
    text, expected_html = f"الرقم {number}. شكرا", f'الرقم <bdo dir="ltr">{number}</bdo>. شكرا'
    assert plain_html(text) == expected_html
    assert render(text) == f'<p dir="rtl">{expected_html}</p>'
    client = DomClient().feed(*text)
    assert client.root.findtext("p/bdo") == number
    assert {patch.swap for patch in client.patches} == {"beforeend"}


@pytest.mark.parametrize(("prefix", "expected"), [("و", "-5°C"), ("ל", "5°C")])
def test_hyphen_is_a_minus_after_arabic_conjunction_but_not_hebrew_prefix(prefix, expected):
    assert parse_html(render(f"{prefix}-5°C")).findtext("p/bdo") == expected


def test_grouped_number_is_isolated_in_cell_and_link():
    root = parse_html(render("| الرقم |\n|-|\n| 9400 1118 |\n| [+966 11 234](tel:+96611234) |"))
    assert [number.text for number in root.iter("bdo")] == ["9400 1118", "+966 11 234"]


@pytest.mark.parametrize(
    "text",
    ["Call +966 11 234 5678", "خلال 3-5 أيام بسعر 1,234.50", "خصم 50%-60% عند 5°م", "עד ל-5 ימים"],
)
def test_ltr_text_ranges_and_decimals_are_not_isolated(text):
    assert plain_html(text) == text


def test_plain_html_escapes_markup():
    assert plain_html("<b>&") == "&lt;b&gt;&amp;"
    assert plain_html("<b>لا 1 2") == '&lt;b&gt;لا <bdo dir="ltr">1 2</bdo>'
