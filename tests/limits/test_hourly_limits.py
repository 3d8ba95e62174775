"""The hourly limits per visitor and per IP address."""

import re

import pytest

from tests.support.app import get_error


@pytest.fixture(autouse=True)
def script_default_response(claude):
    claude.script = lambda request: ["Hi"]


def post_through_proxy(harness, forwarded_for, peer="127.0.0.1"):
    """Send a new guest's first message from `peer`, and return the status code."""
    customer = harness.create_customer(ip_address=peer)
    customer.http.environ_base["HTTP_X_FORWARDED_FOR"] = forwarded_for
    return customer.post("messages?resumable=1", text="Hi").status_code


def test_visitor_limit_counts_messages_and_retries_but_not_duplicates(create_harness):
    harness = create_harness(CHAT_VISITOR_LIMIT=2)
    customer = harness.create_customer()
    for _ in range(3):
        customer.ask(id="same")
    customer.run_turn("retry")
    response = customer.post("messages", text="More")
    assert get_error(response) == get_error(customer.post("retry")) == (429, "rate_limited")
    assert re.search(r"come back in \d+ minutes", response.json["error"]["message"])
    assert 0 < int(response.headers["Retry-After"]) <= 3600
    assert len(customer.get_messages()) == 2 and harness.create_customer().ask().done


@pytest.mark.parametrize(
    ("trusted_proxies", "first_header", "second_header", "is_same_client"),
    [
        (0, "192.0.2.1", "192.0.2.2", True),
        (None, "192.0.2.1", "192.0.2.2", False),
        (None, "192.0.2.1, 10.0.0.7, unix:", "192.0.2.2, 10.0.0.7, unix:", False),
        (None, "192.0.2.8, 192.0.2.1, fd00::1", "192.0.2.9, 192.0.2.1, 172.16.0.1:80", True),
        (None, "192.168.0.1", "192.168.0.2", False),
        (None, "192.0.2.1, unknown", "192.0.2.2, unknown", True),
        (1, "192.0.2.1", "192.0.2.2", False),
        (1, "192.0.2.8, 192.0.2.1", "192.0.2.9, 192.0.2.1:4711", True),
        (2, "192.0.2.8, 192.0.2.1", "192.0.2.9, 192.0.2.1", False),
        (1, "2001:db8::1", "[2001:db8::2]:80", True),
        (1, "::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
    ],
)
def test_client_ip_address_is_resolved_from_x_forwarded_for(
    create_harness, trusted_proxies, first_header, second_header, is_same_client
):
    harness = create_harness(CHAT_ADDRESS_LIMIT=1, CHAT_TRUSTED_PROXIES=trusted_proxies)
    assert post_through_proxy(harness, first_header) == 200
    assert post_through_proxy(harness, second_header) == (429 if is_same_client else 200)


@pytest.mark.parametrize(
    ("peer", "is_trusted"),
    [("", True), ("::1", True), ("::ffff:10.0.0.1", True), ("203.0.113.1", False)],
)
def test_x_forwarded_for_is_trusted_only_from_private_peers_by_default(
    create_harness, peer, is_trusted
):
    harness = create_harness(CHAT_ADDRESS_LIMIT=1)
    assert post_through_proxy(harness, "192.0.2.1", peer) == 200
    assert post_through_proxy(harness, "192.0.2.2", peer) == (200 if is_trusted else 429)


def test_conversation_limit_is_independent_of_message_limit(create_harness):
    harness = create_harness(CHAT_CONVERSATION_LIMIT=3, CHAT_ADDRESS_LIMIT=1)
    *_, customer = (harness.create_customer() for _ in range(3))
    assert get_error(customer.http.post("/chat/api/conversations")) == (429, "rate_limited")
    assert customer.ask().done
