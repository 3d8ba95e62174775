"""The fake's input token counts, with and without a `PromptCache`."""

import time
from types import SimpleNamespace

import pytest

from chatapp.testing import FakeClaude, PromptCache
from tests.testing.helpers import (
    CACHE_CONTROL,
    build_assistant_message,
    build_image,
    build_text,
    build_tool,
    build_user_message,
    create_sdk,
    fetch_message,
    open_stream,
)


def build_sized_text(token_count, letter="a", **fields):
    return build_text(letter * 4 * (token_count - 1), **fields)


def build_question(token_count, letter="a", **fields):
    return build_user_message(build_sized_text(token_count, letter, **fields))


CACHED_SYSTEM = [build_sized_text(2000, **CACHE_CONTROL)]


@pytest.fixture
def clock():
    return SimpleNamespace(now=0)


@pytest.fixture
def claude_factory(clock):
    return lambda: FakeClaude(lambda _: ["Hi"], cache=PromptCache(clock=lambda: clock.now))


@pytest.fixture
def fetch_usage(sdk):
    """Return a function that sends a request, and returns (read, written, uncached) tokens."""

    def fetch_usage(*messages, **fields):
        usage = fetch_message(sdk, messages=list(messages), **fields).usage
        return usage.cache_read_input_tokens, usage.cache_creation_input_tokens, usage.input_tokens

    return fetch_usage


def test_system_breakpoint_is_shared_between_conversations(claude, fetch_usage):
    assert fetch_usage(build_question(10, "x"), system=CACHED_SYSTEM) == (0, 2000, 10)
    other_question = build_question(10, "y", **CACHE_CONTROL)
    assert fetch_usage(other_question, system=CACHED_SYSTEM) == (2000, 10, 0)
    assert claude.requests[1].usage["cache_read_input_tokens"] == 2000


def test_top_level_cache_control_hits_only_in_same_conversation(fetch_usage):
    fields = {"system": [build_sized_text(2000)], **CACHE_CONTROL}
    question = build_question(10, "x")
    assert fetch_usage(question, **fields) == (0, 2010, 0)
    assert fetch_usage(build_question(10, "y"), **fields) == (0, 2010, 0)
    answer = build_assistant_message(build_sized_text(50))
    assert fetch_usage(question, answer, build_question(5), **fields) == (2010, 55, 0)


def test_prefix_below_min_tokens_is_not_cached(fetch_usage):
    for _ in range(2):
        assert fetch_usage(build_question(511, **CACHE_CONTROL)) == (0, 0, 511)
    assert fetch_usage(build_question(512, **CACHE_CONTROL)) == (0, 512, 0)


@pytest.mark.parametrize(("added_blocks", "expected_read_tokens"), [(19, 2000), (20, 0)])
def test_lookback_is_limited_to_twenty_blocks(fetch_usage, added_blocks, expected_read_tokens):
    fetch_usage(build_question(2000), **CACHE_CONTROL)
    message = build_user_message(build_sized_text(2000), *[build_sized_text(2)] * added_blocks)
    assert fetch_usage(message, **CACHE_CONTROL)[0] == expected_read_tokens


def test_entry_expires_five_minutes_after_last_read(fetch_usage, clock):
    read_tokens = []
    for clock.now in (0, 299, 598, 899):
        read_tokens.append(fetch_usage(build_user_message(build_text()), system=CACHED_SYSTEM)[0])
    assert read_tokens == [0, 2000, 2000, 0]


def test_change_invalidates_only_later_prefixes(fetch_usage):
    question = build_question(10, **CACHE_CONTROL)
    fetch_usage(question, system=CACHED_SYSTEM)
    usage = fetch_usage(question, system=CACHED_SYSTEM, tool_choice={"type": "none"})
    assert usage == (2000, 10, 0)
    assert fetch_usage(question, system=CACHED_SYSTEM, tools=[build_tool()])[0] == 0
    assert fetch_usage(question, system=CACHED_SYSTEM, model="another")[0] == 0


def test_image_counts_one_token_per_patch(fetch_usage):
    assert fetch_usage(build_user_message(build_image((56, 29)))) == (0, 0, 4)


def test_image_tokens_replace_base64_length_without_cache():
    messages = [build_user_message(build_image((2800, 2800)))]
    with FakeClaude(lambda _: ["Hi"]) as claude, create_sdk(claude) as sdk:
        assert 10_000 < fetch_message(sdk, messages=messages).usage.input_tokens < 10_100


def test_start_seconds_delays_response():
    with FakeClaude(lambda _: ["Hi"], start_seconds=0.1) as claude, create_sdk(claude) as sdk:
        start_time = time.monotonic()
        open_stream(sdk).close()
        assert time.monotonic() - start_time >= 0.1
