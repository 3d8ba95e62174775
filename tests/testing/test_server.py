"""The fake's HTTP server: disconnects, concurrency, TLS and gevent."""

import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import pytest
import trustme

from chatapp.testing import Drop, FakeClaude, Finish, Text, Wait
from tests.testing.helpers import (
    DEFAULT_BODY,
    TIMEOUT_SECONDS,
    build_body,
    build_text,
    build_user_message,
    create_sdk,
    fetch_text,
    open_stream,
)


@pytest.mark.parametrize(
    "delay_item", [Wait(3600), Wait(threading.Event()), Text("a long text", pace=3600)]
)
def test_disconnect_is_detected_during_delay(claude, sdk, delay_item):
    claude.reply("Well", delay_item)
    open_stream(sdk).close()
    assert claude.requests[0].disconnected.wait(TIMEOUT_SECONDS)
    assert claude.requests[0].finished.wait(TIMEOUT_SECONDS)


def test_leading_wait_delays_headers(claude, sdk):
    claude.reply(Wait(threading.Event()), "Never")
    with pytest.raises(anthropic.APITimeoutError):
        open_stream(sdk.with_options(timeout=httpx2.Timeout(TIMEOUT_SECONDS, read=0.05)))


def test_close_aborts_open_streams_and_releases_port(claude, sdk, capfd):
    claude.reply("Well", Wait(3600))
    stream = open_stream(sdk)
    claude.close()
    assert claude.requests[0].finished.wait(TIMEOUT_SECONDS)
    assert not claude.requests[0].disconnected.is_set()
    with pytest.raises(anthropic.APIConnectionError):
        list(stream)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", httpx2.URL(claude.url).port))
    assert capfd.readouterr() == ("", "")


def test_connection_is_reused_across_responses(claude, sdk):
    client_addresses = set()
    for last_item in (Finish(), Drop(), Finish()):
        claude.reply("Hello", Wait(0.001), last_item)
        stream = open_stream(sdk)
        client_addresses.add(
            stream.response.extensions["network_stream"].get_extra_info("client_addr")
        )
        list(stream)
    assert len(client_addresses) == 1


def test_serves_200_concurrent_streams(claude, sdk):
    release_event = threading.Event()
    barrier = threading.Barrier(200, action=release_event.set, timeout=TIMEOUT_SECONDS)
    claude.script = lambda request: ["Well", Wait(release_event), request.question]

    def fetch_answer(question):
        body = DEFAULT_BODY | build_body(build_user_message(build_text(question)))
        with sdk.messages.stream(**body) as stream:
            barrier.wait()
            return stream.get_final_text()

    questions = [str(number) for number in range(barrier.parties)]
    with ThreadPoolExecutor(barrier.parties) as pool:
        answers = list(pool.map(fetch_answer, questions))
    assert answers == [f"Well{question}" for question in questions]


def test_streams_and_detects_disconnect_over_tls():
    authority = trustme.CA()
    server_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server_context)
    client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(client_context)
    with FakeClaude(tls=server_context) as claude:
        sdk = create_sdk(claude, http_client=httpx2.Client(verify=client_context))
        claude.reply(Text("Hello there", pace=0.001))
        assert fetch_text(sdk) == "Hello there"
        claude.reply("Well", Wait(3600))
        open_stream(sdk).close()
        assert claude.requests[1].disconnected.wait(TIMEOUT_SECONDS)


def test_streams_and_detects_disconnect_under_gevent():
    program = f"""
from gevent import monkey; monkey.patch_all()
import gevent, httpx2, threading
from chatapp.testing import FakeClaude, Wait

def send_request():
    headers = {{"x-api-key": claude.settings["ANTHROPIC_API_KEY"]}}
    body = {DEFAULT_BODY | {"stream": True}}
    return httpx2.post(claude.url + "/v1/messages", headers=headers, json=body)

release_event = threading.Event()
with FakeClaude(lambda request: ["Well", Wait(release_event), Wait(0.001)]) as claude:
    killed_client = gevent.spawn(send_request)
    while not claude.requests:
        gevent.sleep(0.001)
    live_client = gevent.spawn(send_request)
    killed_client.kill()
    assert claude.requests[0].disconnected.wait({TIMEOUT_SECONDS})
    release_event.set()
    assert "message_stop" in live_client.get().text
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
