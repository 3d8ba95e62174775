"""Fixtures for the stand-ins, and for tool calls through the fake model."""

import json

import pytest

from chatapp.shop.help import Help
from chatapp.testing import ToolCall
from tests.shop.standins.shopify import Shopify
from tests.shop.standins.woocommerce import WooCommerce


@pytest.fixture(autouse=True)
def disable_help_sources(monkeypatch):
    """Indexing starts a process, and its requests would consume the faults meant for a lookup."""
    monkeypatch.setattr(Help, "add_source", lambda *_: None)


@pytest.fixture
def shopify():
    with Shopify() as shop:
        yield shop


@pytest.fixture
def woocommerce():
    with WooCommerce() as shop:
        yield shop


@pytest.fixture(params=["shopify", "woocommerce"])
def shop(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def call_tool(claude):
    """Return a function that makes parallel calls to one tool, one for each of `inputs`.

    It returns the decoded output of each call, or the message of its `ToolError`.
    """

    def call_tool(customer, name, *inputs, **request_body):
        claude.reply(*(ToolCall(name, tool_input) for tool_input in inputs))
        claude.reply("Here you are.")
        customer.ask(**request_body)
        return [
            result["content"] if result.get("is_error") else json.loads(result["content"])
            for result in claude.requests[-1].results
        ]

    return call_tool


@pytest.fixture
def lookup_order(call_tool):
    def lookup_order(customer, order_id=None, email=None):
        return call_tool(customer, "lookup_order", {"order_id": order_id, "email": email})[0]

    return lookup_order
