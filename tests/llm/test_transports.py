"""Cancellation, connection reuse, TLS and proxies."""

import socket
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import pytest

from chatapp.conversations.events import Usage
from chatapp.llm import RequestCancelledError
from chatapp.testing import Fail, Text, Thinking, Wait
from tests.llm.helpers import (
    TIMEOUT_SECONDS,
    ResponseReader,
    build_photo_prompt,
    build_prompt,
    read_response,
)
from tests.llm.servers import RecordingClaude, run_connect_proxy, serve_raw_response
from tests.support.images import create_image
from tests.support.processes import PROJECT_ROOT
from tests.testing.helpers import build_text, build_user_message


@pytest.fixture(params=["http", "https"])
def claude_factory(request):
    context = request.getfixturevalue("ssl_context") if request.param == "https" else None
    return partial(RecordingClaude, tls=context, script=lambda _: ["Hi"])


def test_cancellation_of_idle_stream_closes_socket_and_estimates_output(claude, model):
    claude.reply(Text("word " * 80, size=400), Wait(Event()))
    reader = ResponseReader(model)
    reader.cancel_when(lambda: reader.text)
    assert claude.requests[0].disconnected.wait(TIMEOUT_SECONDS)
    assert 100 <= reader.usage.output < 110
    assert read_response(model).text == "Hi"


@pytest.mark.parametrize("prior_request_count", [0, 1])
def test_cancellation_before_headers_estimates_input(claude, model, prior_request_count):
    for _ in range(prior_request_count):
        read_response(model)
    claude.reply(Wait(Event()))
    reader = ResponseReader(
        model, build_photo_prompt(create_image(size=(900, 900)), build_text("word " * 800))
    )
    reader.cancel_when(lambda: len(claude.requests) > prior_request_count)
    assert claude.requests[-1].disconnected.wait(TIMEOUT_SECONDS)
    assert 2600 < reader.usage.input < 2800


def test_hidden_thinking_estimate_is_capped_at_max_tokens(claude, model, monkeypatch):
    monkeypatch.setattr("chatapp.llm.accumulator.THINKING_TOKENS_PER_SECOND", 1e9)
    claude.reply("Hm.", Thinking(seconds=60))
    reader = ResponseReader(model, max_tokens=500)
    reader.cancel_when(lambda: len(reader.events) == 3)  # Usage, text, and then thinking.
    assert reader.usage.output == 500


def test_cancellation_interrupts_retry_delay(claude, model):
    claude.reply(Fail(429, retry_after=10))
    reader = ResponseReader(model)
    reader.cancel_when(lambda: claude.requests and claude.requests[0].finished.is_set())
    assert len(claude.requests) == 1 and reader.text == ""


def test_cancelled_token_prevents_request_and_usage(claude, model):
    reader = ResponseReader(model)
    reader.cancellation.cancel()
    assert isinstance(reader.read().error, RequestCancelledError)
    assert (claude.requests, reader.usage) == ([], Usage())


def test_cancellation_interrupts_tls_handshake(create_model):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as executor:
        url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        reader = ResponseReader(
            create_model({"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"})
        )
        future = executor.submit(reader.read)
        with listener.accept()[0] as connection:
            assert connection.recv(65536)
            reader.cancellation.cancel()
            assert isinstance(future.result(TIMEOUT_SECONDS).error, RequestCancelledError)
    assert reader.usage == Usage()


def test_closing_generator_closes_socket(claude, model):
    claude.reply("Hi", Wait(Event()))
    ResponseReader(model).read_next_text().stream.close()
    assert claude.requests[0].disconnected.wait(TIMEOUT_SECONDS)


def test_late_cancellation_does_not_affect_reused_connection(claude, model, monkeypatch):
    monkeypatch.setattr("chatapp.llm.client.DRAIN_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    finished_reader = read_response(model)
    claude.reply(Fail(529))
    claude.reply("One", Wait(release := Event()), " two")
    active_reader = ResponseReader(model).read_next_text()
    finished_reader.cancellation.cancel()
    release.set()
    assert active_reader.read().text == "One two"
    assert len(claude.connections) == 3 and len(set(claude.connections)) == 1


def test_stale_connection_does_not_consume_retry(claude, model, monkeypatch):
    monkeypatch.setattr("chatapp.llm.client.BACKOFF_SECONDS", ())
    read_response(model)
    claude.connections[0].shutdown(socket.SHUT_RDWR)
    assert read_response(model).text == "Hi"


def test_expired_idle_connection_is_not_reused(claude, model, monkeypatch):
    monkeypatch.setattr("chatapp.llm.transports.direct.MAX_IDLE_SECONDS", -1)
    read_response(model), read_response(model)
    assert len(set(claude.connections)) == 2


def test_buffered_deltas_are_read_in_one_batch(claude, model):
    claude.reply("Hi", Wait(release := Event()), "word" * 100)
    reader = ResponseReader(model).read_next_text()
    release.set()
    claude.wait_until_delivered()
    assert reader.read().text_deltas == ["Hi", "word" * 100]


def test_large_request_and_response_are_not_truncated(claude, model):
    long_text = "".join(f"{number} 語 " for number in range(40_000))
    claude.reply(Text(long_text, size=50_000))
    assert (
        read_response(model, build_prompt(build_user_message(build_text(long_text)))).text
        == long_text
        == claude.requests[0].question
    )


@pytest.mark.allow_rejections
def test_cross_origin_redirect_is_followed_without_api_key(create_model, claude):
    redirect = f"HTTP/1.1 307 Moved\r\nLocation: {claude.url}/v1/messages\r\n\r\n"
    with serve_raw_response(redirect.encode()) as settings:
        assert "401" in str(read_response(create_model(settings)).error)
    assert claude.requests[0].question == "Hi"


def test_certificates_are_verified(create_model, ssl_context, monkeypatch):
    with RecordingClaude(tls=ssl_context) as claude:
        mismatched_host = {"ANTHROPIC_BASE_URL": claude.url.replace("localhost", "127.0.0.1")}
        assert "mismatch" in str(
            read_response(create_model(claude.settings | mismatched_host)).error
        )
        monkeypatch.delenv("SSL_CERT_FILE")
        assert "CERTIFICATE_VERIFY_FAILED" in str(
            read_response(create_model(claude.settings)).error
        )
        assert claude.requests == []


@pytest.fixture
def proxied_claude(ssl_context, monkeypatch):
    """Yield a fake behind HTTPS_PROXY, and the request request_heads that the proxy received."""
    with (
        RecordingClaude(tls=ssl_context, script=lambda _: ["Hi"]) as claude,
        run_connect_proxy(claude) as (proxy, request_heads),
    ):
        monkeypatch.setenv("HTTPS_PROXY", f"http://sam:p%40ss@{proxy}")
        yield claude, request_heads


def test_proxy_tunnel_is_authenticated_and_reused(create_model, proxied_claude, monkeypatch):
    monkeypatch.setattr("chatapp.llm.client.DRAIN_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    claude, request_heads = proxied_claude
    model = create_model(claude.settings)
    assert [read_response(model).text, read_response(model).text] == ["Hi", "Hi"]
    [head] = request_heads
    assert head.startswith("CONNECT localhost:") and b64encode(b"sam:p@ss").decode() in head


def test_cancellation_closes_tunnelled_connection(create_model, proxied_claude):
    claude, request_heads = proxied_claude
    claude.reply("Wait", Wait(Event()))
    reader = ResponseReader(create_model(claude.settings)).read_next_text()
    reader.cancellation.cancel()
    assert request_heads and claude.requests[0].disconnected.wait(TIMEOUT_SECONDS)


def test_no_proxy_bypasses_proxy(create_model, proxied_claude, monkeypatch):
    claude, request_heads = proxied_claude
    monkeypatch.setenv("NO_PROXY", "localhost")
    assert read_response(create_model(claude.settings)).text == "Hi" and request_heads == []


def test_plain_http_uses_http_proxy(create_model, monkeypatch):
    with RecordingClaude() as claude:
        monkeypatch.setenv("HTTP_PROXY", claude.url)
        read_response(create_model(claude.settings))
    assert claude.paths == [f"{claude.url}/v1/messages"]


def test_gevent_checks_pass():
    subprocess.run([sys.executable, "-m", "tests.llm.gevent_checks"], cwd=PROJECT_ROOT, check=True)
