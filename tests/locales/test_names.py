"""Display names of tools, arguments and agents, on the customer's page."""

import re
from dataclasses import dataclass
from typing import Literal

import pytest

from chatapp.errors import SettingsError
from chatapp.testing import ToolCall
from tests.locales.test_registry import create_registry
from tests.support.app import AppHarness, create_chat

GERMAN_NAMES = {
    "tools": {"get_basket": "Warenkorb-Abfrage"},
    "arguments": {"refund_method": "Methode", "send_back": {"refund_method": "Erstattung"}},
    "arguments.unit_count": "Anzahl",
    "values": {"refund_method": {"voucher": "Gutschein"}},
    "agents": {"after_sales": "Rücksendungen"},
}
RETURN_INPUT = {
    "order_id": "1002",
    "refund_method": "voucher",
    "line_items": [{"sku_code": "TENT", "unit_count": 2}, {"sku_code": "<MUG>", "unit_count": 0}],
    "is_gift": False,
    "extra_note": None,
}


@dataclass
class LineItem:
    sku_code: str
    unit_count: int


@pytest.fixture
def customer(claude, tmp_path):
    """A customer whose answer has run one tool, handed off, and paused on an approval."""
    chat = create_chat()
    agent = chat.agent("after_sales", description="Returns")

    @chat.tool
    def get_basket() -> str:
        return "Empty."

    @agent.tool(approval="OK?")
    def send_back(
        order_id: str,
        refund_method: Literal["voucher", "card"],
        line_items: list[LineItem],
        is_gift: bool,
        extra_note: str | None,
    ) -> None: ...

    settings = claude.settings | {"CHAT_TEXTS": {"de": GERMAN_NAMES}}
    with AppHarness(chat, tmp_path, settings) as harness:
        claude.reply(ToolCall("get_basket"), ToolCall("invented_tool"))
        claude.reply(ToolCall("transfer_to_after_sales"))
        claude.reply(ToolCall("send_back", RETURN_INPUT))
        customer = harness.create_customer()
        assert customer.ask().awaiting == "approval"
        yield customer


def get_page(customer, language):
    return customer.http.get("/chat/", query_string={"lang": language}).text


def get_approval_rows(page):
    return re.findall(r"<dt>(.*?)</dt><dd[^>]*>(.*?)</dd>", page, re.S)


def test_names_are_displayed_in_customer_language(customer):
    page = get_page(customer, "de-CH")
    assert "Warenkorb-Abfrage verwendet" in page and "„Rücksendungen“" in page
    assert get_approval_rows(page)[:3] == [
        ("Bestellnummer", "1002"),
        ("Erstattung", "Gutschein"),
        ("Angabe 3", "TENT\nAnzahl: 2\n\n&lt;MUG&gt;\nAnzahl: 0"),
    ]


def test_wording_is_neutral_without_names(customer):
    page = get_page(customer, "en")
    for expected in ("Step completed", "Could not complete this step.", "another AI assistant"):
        assert expected in page
    assert not re.search("basket|invented|after.sales|send.back|sku.code|refund.method", page)


def test_approval_displays_every_unnamed_value(customer):
    assert get_approval_rows(get_page(customer, "en")) == [
        ("Order number", "1002"),
        ("Detail 2", "voucher"),
        ("Detail 3", "TENT\n2\n\n&lt;MUG&gt;\n0"),
        ("Detail 4", "No"),
        ("Detail 5", "—"),
    ]


def test_language_table_overrides_top_level_names_individually():
    texts = {"tools": {"a": "A", "b": "B"}, "de": {"tools": {"b": "Be"}}}
    translator = create_registry(texts=texts).get_translator("de")
    names = [translator(f"tools.{name}") for name in ("a", "b", "lookup_order")]
    assert names == ["A", "Be", "Bestellsuche"]


def test_name_that_is_not_a_string_is_rejected():
    with pytest.raises(SettingsError, match=r"de\.tools\.get_cart.* must be a string"):
        create_registry(texts={"de": {"tools": {"get_cart": 1}}})
