"""Errors, retries and timeouts."""

import time
from email.utils import formatdate
from threading import Event

import pytest

from chatapp.llm import CancellationToken, ModelError
from chatapp.testing import Drop, Fail, FakeClaude, Thinking, Wait
from tests.llm.helpers import build_photo_prompt, read_response
from tests.llm.servers import serve_raw_response
from tests.support.images import create_image
from tests.testing.helpers import build_text


@pytest.fixture
def retry_delays(monkeypatch):
    """Record and skip the delays between attempts."""
    retry_delays = []
    monkeypatch.setattr(
        CancellationToken, "sleep", lambda self, seconds: retry_delays.append(seconds)
    )
    return retry_delays


@pytest.fixture
def short_read_timeout(monkeypatch):
    monkeypatch.setattr("chatapp.llm.client.READ_TIMEOUT_SECONDS", 1.0)


def test_usage_includes_failed_attempts(claude, model):
    claude.reply(Thinking("word " * 80), Fail())
    claude.reply("Hi")
    reader = read_response(model)
    assert reader.text == "Hi" and reader.usage.output > 100
    assert reader.usage.input == sum(request.usage["input_tokens"] for request in claude.requests)


@pytest.mark.parametrize("fault", [Fail(), Drop(), Drop(clean=False)])
def test_failure_after_text_yields_text_and_usage_without_retry(claude, model, fault):
    claude.reply("word " * 80, fault)
    reader = read_response(model)
    assert (reader.text, reader.error.is_transient, len(claude.requests)) == ("word " * 80, True, 1)
    assert 100 <= reader.usage.output < 110


@pytest.mark.parametrize(
    ("fault", "expected_hint"),
    [
        (Fail(400, message="Your credit balance is too low to access the API."), "Add credit"),
        (Fail(400, message="You have reached your specified API usage limits."), "spend limit"),
        (Fail(429, error_code="enforced_spend_limit_reached"), "spend limit"),
        (Fail(402), "billing"),
        (Fail(400), "CHAT_EFFORT"),
        (Fail(403), "ANTHROPIC_API_KEY"),
    ],
)
def test_permanent_error_includes_hint(claude, model, fault, expected_hint):
    claude.reply(fault)
    error = read_response(model).error
    assert expected_hint in str(error) and ("CHAT_EFFORT" in str(error)) == (
        expected_hint == "CHAT_EFFORT"
    )
    assert (error.is_transient, error.is_image_error, len(claude.requests)) == (False, False, 1)


def test_image_error_is_distinguished_from_other_400s(create_model):
    with FakeClaude() as claude:
        model = create_model(claude.settings)
        assert read_response(model, build_photo_prompt(b"not an image")).error.is_image_error
        assert not read_response(
            model, build_photo_prompt(create_image(), build_text(" "))
        ).error.is_image_error


@pytest.mark.parametrize("fault", [Fail(413), Fail(500, message="image input is not supported")])
def test_413_and_unsupported_image_500_are_image_errors(claude, model, fault):
    claude.reply(fault)
    assert read_response(model, build_photo_prompt(create_image())).error.is_image_error


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("retry-after: 2.5", [2.5, 2.5]),
        ("retry-after-ms: 1250\r\nretry-after: 2", [1.25, 1.25]),
        ("retry-after: 11", []),
        ("retry-after: inf", []),
        (f"retry-after: {formatdate(time.time() + 86_400, usegmt=True)}", []),
        ("x-should-retry: false", []),
        ("retry-after: nan", pytest.approx([0.01, 0.02], rel=0.3)),
        ("retry-after: soon", pytest.approx([0.01, 0.02], rel=0.3)),
    ],
    ids=range(8),
)
def test_retry_headers_set_retry_delay(create_model, retry_delays, header, expected):
    with serve_raw_response(f"HTTP/1.1 429 No\r\n{header}\r\n\r\nBusy".encode()) as settings:
        assert "Busy" in str(read_response(create_model(settings)).error)
    assert retry_delays == expected


@pytest.mark.parametrize(
    "response",
    [
        b"",
        b"SSH-2.0\r\n",
        b"HTTP/1.1 200 OK\r\n\r\n<html>Sign in to the network</html>",
        b"HTTP/1.1 200 OK\r\n\r\ndata: {\n\n",
        b'HTTP/1.1 200 OK\r\n\r\ndata: {"delta": {"text": "In no block"}}\n\n',
        b"HTTP/1.1 200 OK\r\n\r\ndata: [1]\n\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n",
    ],
)
def test_malformed_response_is_transient_error(create_model, response):
    with serve_raw_response(response) as settings:
        error = read_response(create_model(settings)).error
    assert isinstance(error, ModelError) and error.is_transient


@pytest.mark.parametrize("initial_items", [[], [Thinking()]])
def test_read_timeout_is_not_retried(claude, model, short_read_timeout, initial_items):
    claude.reply(*initial_items, Wait(Event()))
    assert read_response(model).error.is_transient
    assert len(claude.requests) == 1


def test_attempts_share_one_deadline(claude, model, short_read_timeout):
    claude.script = lambda _: [Wait(0.6), Fail(504)]
    assert read_response(model).error.is_transient
    assert len(claude.requests) < 3


def test_pings_reset_read_timeout(claude, model, short_read_timeout):
    claude.reply(Thinking(seconds=1.3, ping_seconds=0.05), "Done.")
    assert read_response(model).text == "Done."
