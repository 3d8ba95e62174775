"""The limits on failed attempts, for order lookups and for `Context.limited_tries`."""

import time
from contextlib import closing
from functools import partial

import pytest

from chatapp import Context, ToolError
from chatapp.db.database import Database
from chatapp.limits import failed_attempts
from chatapp.shop import Order, add_orders
from chatapp.testing import ToolCall
from chatapp.tools import context
from tests.support.app import call_tools, on_both_databases

EMAIL = "maya.okonkwo@example.com"
OUTCOMES_BY_PHRASE = {"No order matches": "miss", "Too many tries": "limited", "shipped": "hit"}


@pytest.fixture
def queried_emails(chat):
    """Add an order source in which each email owns order 1, and return its call log."""
    queried_emails = []

    def fetch_orders(email):
        queried_emails.append(email)
        if email == "down@example.com":
            raise ConnectionError
        return [Order(number="1", email=email, status="shipped")]

    add_orders(chat, fetch_orders)
    return queried_emails


@pytest.fixture
def look_up_orders(claude, queried_emails):
    """Return a function that looks up order numbers concurrently and returns sorted outcomes."""

    def classify_result(result):
        for phrase, outcome in OUTCOMES_BY_PHRASE.items():
            if phrase in result["content"]:
                return outcome
        return "error"

    def look_up_orders(customer, *numbers, email=EMAIL):
        inputs = [{"order_id": str(number), "email": email} for number in numbers]
        calls = [ToolCall("lookup_order", input) for input in inputs]
        return sorted(map(classify_result, call_tools(claude, customer, *calls)))

    return look_up_orders


@on_both_databases
def test_only_failed_concurrent_lookups_count(look_up_orders, customer, queried_emails):
    assert look_up_orders(customer, 2, 3, 4) == ["miss"] * 3
    assert look_up_orders(customer, *[1] * 10) == ["hit"] * 10
    assert look_up_orders(customer, *range(2, 12)) == ["limited"] * 8 + ["miss"] * 2
    queried_emails.clear()
    assert look_up_orders(customer, 1) == ["limited"] and queried_emails == []


def test_order_source_outage_does_not_count(look_up_orders, customer):
    assert look_up_orders(customer, *range(8), email="down@example.com") == ["error"] * 8
    assert look_up_orders(customer, 1) == ["hit"]


def test_normalized_email_is_limited_to_twenty_failures_across_guests(look_up_orders, harness):
    for index, email in enumerate([EMAIL, EMAIL.upper(), f" {EMAIL}", EMAIL.replace("m", "ｍ")]):
        guest = harness.create_customer(ip_address=f"2001:db8:{index}::1")
        assert look_up_orders(guest, *range(2, 7), email=email) == ["miss"] * 5
    new_guest = harness.create_customer(ip_address="198.51.100.1")
    assert look_up_orders(new_guest, 1) == ["limited"]
    assert look_up_orders(new_guest, 1, email="sam@example.com") == ["hit"]
    assert look_up_orders(harness.create_customer("maya", EMAIL), 1) == ["hit"]


@pytest.mark.parametrize("template", ["2001:db8:{}:{}00::1", "198.51.{}.{}"], ids=["ipv6", "ipv4"])
def test_ip_addresses_of_one_network_share_a_limit(look_up_orders, harness, monkeypatch, template):
    def create_guest(network, host):
        return harness.create_customer(ip_address=template.format(network, host))

    monkeypatch.setattr(context, "NETWORK_LIMIT_MULTIPLIER", 2)
    for host in 1, 2:
        outcomes = look_up_orders(create_guest(1, host), *range(2, 7), email=f"{host}@example.com")
        assert outcomes == ["miss"] * 5
    assert look_up_orders(create_guest(1, 3), 1) == ["limited"]
    assert look_up_orders(create_guest(2, 3), 1) == ["hit"]


def test_limited_tries_counts_any_exception_and_then_skips_the_block(chat, claude, customer):
    attempted_codes = []

    @chat.tool
    def redeem_code(ctx: Context, code: str) -> str:
        with ctx.limited_tries("redeem", 2):
            attempted_codes.append(code)
            if code != "valid":
                raise ToolError("No.") if code == "invalid" else KeyError(code)
        return "Done."

    for code in "valid", "valid", "valid", "invalid", "crash", "valid":
        [result] = call_tools(claude, customer, ToolCall("redeem_code", {"code": code}))
    assert "Too many tries" in result["content"] and attempted_codes[3:] == ["invalid", "crash"]


def test_attempt_slot_of_killed_worker_expires(database_url, monkeypatch):
    monkeypatch.setattr(failed_attempts, "WAIT_TIMEOUT_SECONDS", 0.05)
    with closing(Database(database_url)) as database:
        start_attempt = partial(
            failed_attempts.limit_failed_attempts,
            database,
            {"redeem maya": 1},
            ToolError("Too many."),
        )
        with start_attempt():  # Stands in for the killed worker's attempt.
            with pytest.raises(ToolError), start_attempt():
                pass
            after_expiry = time.time() + 121
            monkeypatch.setattr(time, "time", lambda: after_expiry)
            with start_attempt():
                pass
