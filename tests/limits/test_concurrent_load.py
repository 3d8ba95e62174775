"""The limits of a real worker, under many concurrent requests from one caller or from many."""

import json
import resource
import select
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from chatapp.limits.read_timeouts import MAX_PENDING_READS
from chatapp.testing import Finish, Wait
from tests.support.api_client import ApiClient, generate_ip_address
from tests.support.waiting import wait_until

SHORT_TIMEOUT_APP = "tests.support.instrumented_shop:create_app_with_short_socket_timeouts()"


@pytest.fixture(autouse=True)
def raise_open_file_limit():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240)), hard))


@pytest.fixture
def send_raw_request():
    """A function that sends `head` and `body`, and returns the open socket."""

    def send_raw_request(server, head, body=""):
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 40))
        connection.sendall(f"{head}\r\nHost: chat\r\n\r\n{body}".encode())
        return connection

    with ExitStack() as stack:
        yield send_raw_request


def send_concurrent_messages(servers, ip_addresses):
    """Start an answer as a new guest from each address. Count "accepted" and each error code."""

    def send_message(index):
        port = servers[index % len(servers)].port
        headers = {"X-Forwarded-For": ip_addresses[index]}

        def post(path, body="{}"):
            connection.request("POST", f"/chat/api/{path}", body.encode(), headers)
            return connection.getresponse()

        with closing(HTTPConnection("127.0.0.1", port, timeout=40)) as connection:
            headers["Authorization"] = f"Bearer {json.load(post('visitors'))['token']}"
            path = f"conversations/{json.load(post('conversations'))['id']}/messages?resumable=1"
            response = post(path, '{"text": "Hello?"}')
            return "accepted" if response.status == 200 else json.load(response)["error"]["code"]

    with ThreadPoolExecutor(20) as pool:
        return Counter(pool.map(send_message, range(len(ip_addresses))))


def script_max_length_answers(claude, gate):
    """Make every answer wait for `gate`, and then bill all of its `max_tokens`."""
    claude.script = lambda request: [
        "So far",
        Wait(gate),
        Finish(output_tokens=request.body["max_tokens"]),
    ]


def sum_billed_tokens(claude):
    return sum(
        request.usage["input_tokens"] + request.usage["output_tokens"]
        for request in claude.requests
    )


def test_concurrent_messages_stay_within_address_and_daily_budgets(deployment, claude, gate):
    servers = deployment.start_servers(2, CHAT_DAILY_TOKENS=400_000)
    script_max_length_answers(claude, gate)
    outcomes = send_concurrent_messages(servers, [generate_ip_address()] * 40)
    assert set(outcomes) == {"accepted", "network_busy"}
    gate.set()
    wait_until(lambda: deployment.count_leases() == 0)
    assert 20_000 < sum_billed_tokens(claude) <= 40_000
    metric = "chat_refusals_total network_busy"
    wait_until(lambda: servers[0].get_metrics()[metric] == outcomes["network_busy"])
    assert "refused=network_busy" in servers[0].log + servers[1].log

    gate.clear()
    deployment.charge_daily_budget(300_000)
    outcomes = send_concurrent_messages(servers, [generate_ip_address() for _ in range(60)])
    assert set(outcomes) == {"accepted", "at_capacity"}
    gate.set()
    wait_until(lambda: deployment.count_leases() == 0)
    assert 60_000 < sum_billed_tokens(claude) <= 100_000


def test_default_limits_allow_500_concurrent_answers(sqlite_deployment, claude, gate):
    server = sqlite_deployment.start_server(CHAT_INSTRUCTIONS="Be kind. " * 1_500)
    script_max_length_answers(claude, gate)
    ip_addresses = [generate_ip_address() for _ in range(500)]
    assert send_concurrent_messages([server], ip_addresses) == {"accepted": 500}
    wait_until(lambda: len(claude.requests) == 500)
    assert min(request.body["max_tokens"] for request in claude.requests) >= 1_024
    gate.set()
    wait_until(lambda: sqlite_deployment.count_leases() == 0, 60)
    assert sum_billed_tokens(claude) <= 5_000_000


def test_streams_are_capped_per_guest_and_per_address(
    sqlite_deployment, claude, gate, send_raw_request
):
    server = sqlite_deployment.start_server()
    claude.script = lambda _: ["So far", Wait(gate)]
    ip_address = generate_ip_address()
    clients = [ApiClient(server, ip_address) for _ in range(8)]
    for client in clients:
        client.send_message(server, message_id="same").close()

    def open_streams(client, count, method, action, body=""):
        """Send `count` requests, and return the number that were accepted."""
        headers = client.headers | {"Content-Length": len(body)}
        head = f"{method} /chat/api{client.path}/{action} HTTP/1.1"
        head += "".join(f"\r\n{name}: {value}" for name, value in headers.items())
        connections = [send_raw_request(server, head, body) for _ in range(count)]
        statuses = Counter(connection.recv(12)[-3:] for connection in connections)
        assert set(statuses) <= {b"200", b"429"}
        return statuses[b"200"]

    duplicate_message = json.dumps({"text": "Hello?", "id": "same"})
    stream_counts = [
        open_streams(clients[0], 1_000, "GET", "stream"),
        open_streams(clients[1], 50, "POST", "messages?resumable=1", duplicate_message),
        *(open_streams(client, 25, "GET", "stream") for client in clients[2:]),
    ]
    assert 19 <= max(stream_counts) <= 20
    assert 90 < sum(stream_counts) <= 100
    ApiClient(server).send_message(server).read_until("So far").close()


def test_incomplete_bodies_time_out_without_blocking_other_addresses(
    sqlite_deployment, claude, send_raw_request
):
    server = sqlite_deployment.start_server(app=SHORT_TIMEOUT_APP)

    def send_partial_body(ip_address, header, body):
        head = f"POST /chat/api/visitors HTTP/1.1\r\nX-Forwarded-For: {ip_address}\r\n{header}"
        return send_raw_request(server, head, body)

    slow_connection = send_partial_body("192.0.2.2", "Content-Length: 2", "{")
    framings = ("Content-Length: 900", "{"), ("Transfer-Encoding: chunked", "384\r\n{")
    stalled_connections = [
        send_partial_body("192.0.2.1", header, body)
        for header, body in framings * (MAX_PENDING_READS // 2 + 10)
    ]
    assert stalled_connections[0].recv(12, socket.MSG_PEEK) == b"HTTP/1.1 408"
    slow_connection.sendall(b"}")
    assert slow_connection.recv(12) == b"HTTP/1.1 200"
    assert server.get_status("/healthz") == 200

    poller = select.poll()
    poller.register(stalled_connections[-2], select.POLLIN)
    while not poller.poll(200):  # Single bytes must not extend the deadline.
        stalled_connections[-2].sendall(b" ")
    assert {connection.recv(12) for connection in stalled_connections} == {b"HTTP/1.1 408"}
    claude.reply("Yes.")
    assert ApiClient(server).send_message(server).read_to_end().done
