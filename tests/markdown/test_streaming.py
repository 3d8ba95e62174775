"""Intermediate frames: no visible syntax, low latency, linear cost and small patches."""

import pytest

from chatapp.markdown import LiveMarkdown, Patch, render
from chatapp.markdown.document import Document
from chatapp.markdown.leaves import MAX_CODE_CHUNK_LINES
from chatapp.markdown.tokenizer import tokenizer

from .dom import DomClient, get_visible_text, parse_html, serialize_content, split_text
from .examples import ANSWERS, STREAMING_CASES

CODE_LINE = "total = add(total, 5, {})\n"
LONG_BLOCKS = {
    "paragraph": ("", "Parcel **{}** is [on time](/track) in `LS1` today. "),
    "paragraph of lines": ("> ", "Parcel *{}* is on time\n> "),
    "list": ("", "- Parcel **{}** left\n"),
    "loose numbered list": ("", "{}. Parcel left\n\n    On time.\n\n"),
    "nested list": ("1. Parcels\n", "   - [x] Parcel **{}** left\n"),
    "long item": ("1. Parcels\n\n", "   Parcel **{}** left.\n\n"),
    "quote": ("", "> Parcel **{}** left.\n>\n"),
    "table": ("| A | B |\n|-|-:|\n", "| `{}` | Rain shell |\n"),
    "fence": ("```python\n", CODE_LINE),
    "indented code": ("", "    " + CODE_LINE),
    "fence in a list": ("1. Run:\n\n   ```python\n", "   " + CODE_LINE),
}


def build_long_block(name, line_count):
    prefix, line_template = LONG_BLOCKS[name]
    return prefix + "".join(line_template.format(number % 90 + 10) for number in range(line_count))


@pytest.mark.parametrize("delta_size", [1, 2, 3, 7])
@pytest.mark.parametrize("case", STREAMING_CASES, ids=lambda case: case["name"])
def test_syntax_is_never_visible_while_streaming(case, delta_size):
    client = DomClient()
    for delta in split_text(case["markdown"], delta_size):
        visible_text = client.feed(delta).text
        for syntax in case["never_visible"]:
            assert syntax not in visible_text
    visible_text = client.close().text
    for expected in case["finally_visible"]:
        assert expected in visible_text


@pytest.mark.parametrize("case", STREAMING_CASES, ids=lambda case: case["name"])
def test_truncation_keeps_visible_text(case):
    client, text = DomClient(), case["markdown"]
    for end, character in enumerate(text, 1):
        truncated_text = get_visible_text(parse_html(render(text[:end], cut=True)))
        visible_text = client.feed(character).text
        assert truncated_text.replace("*", "").startswith(visible_text.replace("*", ""))


@pytest.mark.parametrize("case", STREAMING_CASES, ids=lambda case: case["name"])
def test_open_at_any_offset_matches_streamed_text(case):
    client, text = DomClient(), case["markdown"] + "\n\n## Order #5\n`It is\n 5 days` late"
    for end, character in enumerate(text, 1):
        assert client.feed(character).text == DomClient(text[:end]).text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Okay", "Okay"),
        ("Thanks!", "Thanks!"),
        ("好", "好"),
        ("สวัสดีครับ", "สวัสดีครับ"),
        ("价格<100元的**商品", "价格<100元的商品"),
        ("见https://shop.example/a了解", "见https://shop.example/a了解"),
        ("It is **very goo", "It is very goo"),
        ("Type `WINTER 1", "Type WINTER 1"),
        ("See [our returns policy for sho", "See our returns policy for sho"),
        ("See [terms](https://shop.ex", "See terms"),
        ("Go to https://shop.ex", "Go to"),
        ("Press Home | and" + " wait" * 20, "Press Home | and" + " wait" * 20),
        ("| A | B |\n|-|-|\n| one | tw", "A B one tw"),
        ("```js\nlet a = b *", "let a = b *"),
    ],
)
def test_unambiguous_text_is_displayed_immediately(text, expected):
    assert DomClient(text).text == DomClient().feed(*text).text == expected


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_long_block_is_fully_displayed_before_close(name):
    text = build_long_block(name, 100) + "The end"
    client = DomClient().feed(*split_text(text, 7))
    assert client.text == get_visible_text(parse_html(render(text, cut=True)))


@pytest.fixture
def parsed_lengths(monkeypatch):
    """Return a list that records the length of each parsed line and each tokenized inline text."""
    lengths, parse_line, tokenize = [], Document._parse_line, tokenizer.inline.tokenize

    def record_parse_line(document, line, *args):
        lengths.append(min(len(line), 80))  # The block parser examines only a line's start.
        return parse_line(document, line, *args)

    def record_tokenize(state):
        lengths.append(state.posMax - state.pos)
        return tokenize(state)

    monkeypatch.setattr(Document, "_parse_line", record_parse_line)
    monkeypatch.setattr(tokenizer.inline, "tokenize", record_tokenize)
    return lengths


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_parse_cost_and_patch_size_grow_linearly(name, parsed_lengths):
    def measure_cost(line_count):
        parsed_lengths.clear()
        live = LiveMarkdown("root")
        frames = [live.feed(delta) for delta in split_text(build_long_block(name, line_count), 11)]
        patches = [patch for frame in [*frames, live.close()] for patch in frame]
        return sum(parsed_lengths), len("".join(map("".join, patches)))

    short_parse_length, short_patch_length = measure_cost(2 * MAX_CODE_CHUNK_LINES)
    long_parse_length, long_patch_length = measure_cost(20 * MAX_CODE_CHUNK_LINES)
    assert long_parse_length <= 12 * short_parse_length
    assert long_patch_length <= 12 * short_patch_length


@pytest.mark.parametrize("name", ["long", "table"])
def test_close_does_not_reparse_text(name, parsed_lengths):
    live = LiveMarkdown("root")
    for delta in split_text(ANSWERS[name], 50):
        live.feed(delta)
    parsed_lengths.clear()
    live.close()
    assert sum(parsed_lengths) < 100


def test_plain_text_is_appended_without_parsing(parsed_lengths):
    live = LiveMarkdown("root")
    assert live.open("Okay") == '<p dir="auto">Okay</p>'
    parsed_lengths.clear()
    assert live.feed(", 3 > 2 ") == [Patch("#root>p:last-child", "beforeend", ", 3 &gt; 2")]
    assert live.feed(" w") == []
    assert live.feed("ins.") == [Patch("#root>p:last-child", "beforeend", "  wins.")]
    for delta in " Thanks!", " (Tents, pegs; 5%?)", "好的，谢谢！「是」。":
        assert live.feed(delta) == [Patch("#root>p:last-child", "beforeend", delta)]
    assert parsed_lengths == []


@pytest.mark.parametrize("delta_size", [3, 44])
@pytest.mark.parametrize("name", ["typical", "table", "code"])
def test_typical_answer_replaces_only_incomplete_elements(name, delta_size):
    client = DomClient().feed(*split_text(ANSWERS[name], delta_size))
    replacements = {
        (patch.swap, patch.target.split(">")[-1].split(":")[0])
        for patch in client.patches
        if patch.swap != "beforeend"
    }
    # The <p> is the empty placeholder for a table whose delimiter row has not arrived.
    assert replacements <= {("outerHTML", "span"), ("outerHTML", "code"), ("outerHTML", "p")}
    assert client.live.close() == []


def test_late_definition_patches_only_its_link():
    client = DomClient().feed(*"See [the terms][t] first.\n\nThen pay.\n\n[t]: /terms\n")
    [(_, swap, html)] = client.live.close()
    assert (swap, html) == ("outerHTML", '<a href="/terms">the terms</a>')


def test_code_is_highlighted_when_fence_closes():
    code = CODE_LINE * 40
    client = DomClient().feed(*split_text(f"- Run:\n\n  ```py\n{code}".replace("\nt", "\n  t"), 9))
    assert client.root.find(".//code/span/span") is None
    client.feed("  ```\n")
    highlighted_code = parse_html(render(f"```py\n{code}```")).find(".//code")
    assert highlighted_code.find("span/span") is not None
    assert serialize_content(client.root.find(".//code")) == serialize_content(highlighted_code)
