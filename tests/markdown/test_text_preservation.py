"""All source text stays visible, including text that CommonMark would parse as syntax."""

import pytest

from chatapp.markdown import render

from .dom import DomClient, get_visible_text, parse_html, serialize_content, split_text


def stream_text(text, cut=False):
    """Stream `text` by character, assert that the DOM equals `render`, and return the client."""
    client = DomClient().feed(*text).close(cut)
    assert serialize_content(client.root) == serialize_content(parse_html(render(text, cut=cut)))
    return client


@pytest.mark.parametrize(
    "text",
    [
        "Your parcel:\n\n[Tracking]: 1Z999AA10123456784\n",
        "See [Tracking] below.\n\n[Tracking]: 1Z999AA10123456784",
        "[Tracking]: https://track.example/1\n[Due]: 12/05/2027\n[Status]: Delivered (Monday)",
        "[注文番号]: 1001\n\n[Order]: #1001",
        "Subtotal: $40.00\n- $6.00 discount\n+ $5.00 shipping\n= $39.00\n",
        "Subtotal: $40.00\n\n- $6.00 discount\n\n+ $5.00 shipping\n\n= $39.00",
        "Subtotal: $40.00\n- Discount: $6.00\n+ Shipping: $5.00\nTotal: $39.00",
        "Zwischensumme: 40,00 €\n- 6,00 € Rabatt\nGesamt: 34,00 €",
        "小計 4,000円\n- 600円 割引\n+ 500円 送料",
        "The sum:\n+ Shipping $5\n- Voucher $6\n- Points $1",
        "40\n* 2\n- 6\n= 74",
        "+ 44 20 7946 0000",
        ">20 kg costs more",
        "Your code is\n\n4821.",
        "Dial *67 first, and send your _id.",
    ],
)
def test_text_resembling_syntax_is_rendered_literally(text):
    assert stream_text(text).text == " ".join(text.split())


@pytest.mark.parametrize(
    ("text", "expected_items"),
    [
        ("Prices:\n- $6 socks\n- $5 hat", ["$6 socks", "$5 hat"]),
        ("We refunded $11.\n- $6 socks", ["$6 socks"]),
        ("Order 1001\n- 2 shirts\n- $5 hat", ["2 shirts", "$5 hat"]),
        ("- $40 jacket\n- - $6 discount\n- > 20 kg", ["$40 jacket", "- $6 discount", "> 20 kg"]),
    ],
)
def test_list_of_amounts_is_not_converted_to_sum(text, expected_items):
    assert [item.text for item in stream_text(text).root.find("ul[@dir]")] == expected_items


@pytest.mark.parametrize("separator", ["\n", "\n\n"])
@pytest.mark.parametrize("indent", ["    ", "\t", "      "])
def test_indented_blocks_continue_footnote(separator, indent):
    text = f"A[^1]{separator}[^1]: One\n\n{indent}**Two**\n\n{indent}- Three\n[^2]: Four\n\nFive"
    root = stream_text(text).root
    assert [[child.tag for child in note] for note in root.findall("div")] == [
        ["p", "p", "ul"],
        ["p"],
    ]
    assert (root.findtext("div/p/strong"), root[-1].text) == ("Two", "Five")


def test_code_in_and_after_footnote_is_code():
    root = stream_text("[^1]: One\n\n        inside\n\nTwo\n\n    after").root
    assert [get_visible_text(code) for code in root.iter("code")] == ["inside", "after"]


def test_footnote_marker_is_superscript_and_text_stays_in_place():
    root = stream_text("送料は無料です[^1]。\n\n[^1]: 沖縄は別途1,000円。\n[^b]: /terms\n").root
    assert get_visible_text(root) == "送料は無料です[1]。 [1] 沖縄は別途1,000円。 [b] /terms"
    assert [marker.text for marker in root.iter("sup")] == ["[1]", "[1]", "[b]"]
    assert root.find(".//a") is None


def test_only_referenced_definitions_are_hidden():
    root = stream_text("[a]: /first\n\nSee [a] and [b].\n\n[b]: /second\n[c]: /third\n").root
    assert get_visible_text(root) == "See a and b. [c]: /third"
    assert [link.get("href") for link in root.iter("a")] == ["/first", "/second"]


def test_late_definition_resolves_link_in_pruned_list_item():
    text = "- See [the terms][t]\n" + "- more\n" * 20 + "\n  [t]: /terms\n- last"
    assert stream_text(text).root.find("ul/li/a").get("href") == "/terms"


def test_dashes_after_sum_are_thematic_break_not_heading():
    root = stream_text("$40.00\n-$6.00\n+ $5.00\n-----\n$39.00").root
    assert [block.tag for block in root] == ["p", "hr", "p"]


def test_image_without_alt_text_renders_url():
    assert stream_text("![](https://cdn.example/a.png)").text == "https://cdn.example/a.png"


def test_row_keeps_cells_beyond_header_count():
    assert stream_text("| A | B |\n|-|-|\n| 1 | 2 | 3 | |\n").text == "A B 1 2 3"


def test_list_preserves_gaps_in_numbering():
    [items] = stream_text("1. a\n1. b\n3. c\n2026. d\n2027. e").root
    assert [item.get("value") for item in items] == [None, None, None, "2026", None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Call us:\n0800123", "Call us: 0800123"),
        ("- 12", "12"),
        ("[Tracking]: 1Z99", "[Tracking]: 1Z99"),
        ("It is [sold out]", "It is [sold out]"),
        ("See [our ret", "See our ret"),
        ("Ask AT&T", "Ask AT&T"),
        ("Size <5", "Size <5"),
        ("Tell me w", "Tell me w"),
        ("Go to https://shop.ex", "Go to https://shop.ex"),
        ("Write to help@shop.ex", "Write to help@shop.ex"),
        ("| Size | **Che", "Size Che"),
        ("| Size | Chest |\n|--", "Size Chest"),
        ("```\n---", "---"),
        ("Dial *67 bef", "Dial *67 bef"),
        ("Send the _id fie", "Send the _id fie"),
        ("*Mainland only. Oth", "*Mainland only. Oth"),
        ("It is **late*", "It is late"),
    ],
)
def test_truncated_text_keeps_last_words(text, expected):
    client = stream_text(text, cut=True)
    assert client.text == expected
    assert client.root.find(".//a") is None


@pytest.mark.parametrize("text", ["Dial *67 and then", "Send the _id and then"])
def test_unlikely_opener_is_never_rendered_as_emphasis(text):
    client = DomClient().feed(*split_text(text + " wait" * 8, 3))
    assert client.text.startswith(text)
    assert not [patch for patch in client.patches if "<em>" in patch.html]


@pytest.mark.parametrize("delta_size", [1, 5])
@pytest.mark.parametrize("header", ["# | Item", "Size | Chest, measured under the arms, in cm"])
def test_table_without_outer_pipes_never_displays_pipe(header, delta_size):
    client = DomClient()
    for delta in split_text(f"Sizes:\n\n{header}\n--- | ---\n1 | Small\n2 | Large\n", delta_size):
        assert "|" not in client.feed(delta).text
    assert len(client.root.findall(".//td")) == 4


def test_link_host_parentheses_are_in_text_content():
    root = parse_html(render("[your account](https://shop.example/account)"))
    assert "".join(root.itertext()) == "your account (shop.example)"
