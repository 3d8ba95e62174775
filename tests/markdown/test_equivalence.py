"""For any split of a text into deltas, the final DOM equals `render(text)`."""

import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatapp.markdown import render

from .dom import DomClient, parse_html, serialize_content, split_text
from .examples import ANSWERS, STREAMING_CASES, load_spec_examples

FRAGMENTS = [
    *'*_`~[]()<>|\\&#-=!:@"\t\r\0é中',
    *["\n", "\n", "\n\n", "\r\n", " ", " ", "  ", "    ", "word", "two words", "1", "x" * 90],
    *["**", "~~", "- ", "1. ", "> ", "# ", "- [x] ", "```", "```py\n", "\n```\n", "a\n" * 17],
    *["| a | b |\n|-|:-:|\n", "<br>", "&amp;", "&#13;", "[a]", "[a]: /b\n", "](/c)", "![", "h"],
    *["https://a.example", "www.", "me@a.example", "<a:b>"],
    *["مرحبا ", "+966 11", "$4", "+ ", "= ", "[^1]", "[b][a]", "- a\n" * 9, "| c |\n" * 9, "a|b"],
    *["[^1]: ", "\n\n    ", "-5", "°C", "kg", "%", "،", "/", "/帮助", ".html"],
]
TEXT_STRATEGY = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40).map("".join)


def assert_stream_matches_render(deltas, cut=False):
    initial_text, *later_deltas = deltas or [""]
    client = DomClient(initial_text).feed(*later_deltas).close(cut)
    assert serialize_content(client.root) == serialize_content(
        parse_html(render("".join(deltas), cut=cut))
    ), deltas


def split_randomly(text, rng):
    offsets = sorted(rng.choices(range(len(text) + 1), k=len(text) // rng.randint(3, 12) + 1))
    return [text[start:end] for start, end in pairwise([0, *offsets, len(text)])]


@pytest.mark.parametrize("name", ["commonmark", "gfm"])
def test_stream_matches_render_for_spec_examples(name):
    rng = random.Random(1)
    for example in load_spec_examples(name):
        text = example["markdown"]
        assert_stream_matches_render(list(text))
        assert_stream_matches_render(split_randomly(text, rng))
        assert_stream_matches_render(
            split_randomly(text[: rng.randrange(len(text))], rng), cut=True
        )


@pytest.mark.parametrize("name", ANSWERS)
def test_stream_matches_render_for_sample_answers(name):
    assert_stream_matches_render(split_randomly(ANSWERS[name], random.Random(name)))


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(TEXT_STRATEGY, st.integers(1, 20), st.booleans())
def test_stream_matches_render_for_generated_text(text, delta_size, cut):
    assert_stream_matches_render(split_text(text, delta_size), cut)


@pytest.mark.parametrize("case", STREAMING_CASES, ids=lambda case: case["name"])
def test_truncated_stream_matches_render(case):
    text = case["markdown"]
    for end in range(1, len(text), 5):
        assert_stream_matches_render(split_text(text[:end], 4), cut=True)


@pytest.mark.parametrize("join_offset", [700, 2011, 9000])
def test_stream_opened_at_offset_matches_render(join_offset):
    text = ANSWERS["long"][:10_000]
    assert_stream_matches_render([text[:join_offset], *split_text(text[join_offset:], 40)])


def test_crlf_split_across_deltas_is_one_line_ending():
    client = DomClient("one\r").feed("", "\n", "two\r", "\n\r", "\nthree").close()
    assert [paragraph.text for paragraph in client.root] == ["one\ntwo", "three"]
