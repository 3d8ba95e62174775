"""API failures, `chatapp check` and invalid settings."""

import logging
import re

import pytest
from click.testing import CliRunner

from chatapp import SettingsError
from chatapp.cli.check import check
from chatapp.shop.connectors import http
from tests.shop.standins.server import CUSTOMER_EMAIL

UNAVAILABLE_MESSAGE = "I can’t reach the shop’s system right now"
EXPECTED_LOG_TEXT = {
    "hang": "timed out after 0.2 s",
    "drip": "timed out after 0.2 s",
    "empty": "an empty body",
    "html": "maintenance page",
    "null": "does not match its API schema",
    "other-json": "does not match its API schema",
    "bad-gateway": "HTTP 502",
    "rate-limit": "throttling",
    "redirect": "final URL",
    "unauthorized": "Check CHAT_",
    "frozen": "outstanding bill",
    "locked": "is locked",
    "throttled": "throttling",
    "internal": "Check Shopify's status",
    "forbidden": "shop manager",
    "no-route": "permalinks",
}


def test_api_fault_is_reported_as_unavailable_and_logged_without_secrets(
    shop, create_harness, lookup_order, call_tool, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    shop.seed_sample_data()
    guest = create_harness(**shop.settings).create_customer()
    for fault in shop.faults:
        shop.fault = fault
        with monkeypatch.context() as patch:
            patch.setattr(http, "SEARCH_TIMEOUT_SECONDS", 0.2 if fault in ("hang", "drip") else 1.4)
            caplog.clear()
            assert lookup_order(guest, "1001", CUSTOMER_EMAIL).startswith(UNAVAILABLE_MESSAGE)
        assert EXPECTED_LOG_TEXT[fault] in caplog.text
        assert not [secret for secret in shop.secrets if secret in caplog.text]
    assert call_tool(guest, "search_products", {"query": "mug"})[0].startswith(UNAVAILABLE_MESSAGE)
    assert not [path for path in shop.requests if path.startswith("/moved")]
    shop.fault = None
    # The failures did not count towards the attempt limit.
    assert lookup_order(guest, "1001", CUSTOMER_EMAIL)["tracking"] == ["1Z999"]


def test_chat_starts_while_shop_is_unreachable(shop, create_harness, lookup_order, caplog):
    shop.__exit__()
    assert lookup_order(
        create_harness(**shop.settings).create_customer(), "1001", CUSTOMER_EMAIL
    ).startswith(UNAVAILABLE_MESSAGE)
    assert "could not be reached" in caplog.text


def test_http_429_is_retried(shop, create_harness, lookup_order):
    def respond_429_once():
        shop.fault = None
        return "", 429, {"Retry-After": "0"}

    shop.seed_sample_data()
    shop.faults["once"], shop.fault = respond_429_once, "once"
    assert (
        lookup_order(create_harness(**shop.settings).create_customer(), "1002", CUSTOMER_EMAIL)[
            "status"
        ]
        == "not shipped yet"
    )


@pytest.fixture
def run_check(tmp_path):
    def run_check(shop):
        settings = {"ANTHROPIC_API_KEY": "dummy", "CHAT_DATABASE_URL": f"sqlite:///{tmp_path}/c.db"}
        return CliRunner().invoke(check, env=settings | shop.settings)

    return run_check


def test_check_reports_working_connection(shop, run_check):
    shop.seed_sample_data()
    result = run_check(shop)
    assert result.exit_code == 0 and ": connected" in result.output


def test_check_reports_http_401_without_secrets(shop, run_check):
    shop.fault = "unauthorized"
    result = run_check(shop)
    assert result.exit_code == 1 and "HTTP 401" in result.output
    assert not [secret for secret in shop.secrets if secret in result.output]


def test_check_reports_disabled_store_api(woocommerce, run_check):
    woocommerce.has_store_api = False
    assert "Let visitors read /wp-json/wc/store/v1/" in run_check(woocommerce).output


def test_check_reports_order_window(shopify, run_check):
    assert "only the last 60 days" in run_check(shopify).output


def test_check_lists_missing_scopes(shopify, run_check):
    shopify.scopes -= {"read_customers", "read_legal_policies"}
    result = run_check(shopify)
    assert result.exit_code == 1
    assert re.findall(r"^  (read_\w+):", result.output, re.M) == [
        "read_customers",
        "read_legal_policies",
    ]


SHOPIFY_SETTINGS = {"CHAT_SHOPIFY_URL": "https://a.myshopify.com", "CHAT_SHOPIFY_TOKEN": "hush"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (SHOPIFY_SETTINGS | {"CHAT_SHOPIFY_URL": "http://a.myshopify.com"}, "https://"),
        (SHOPIFY_SETTINGS | {"CHAT_SHOPIFY_URL": "http://localhost.shop.example"}, "https://"),
        (SHOPIFY_SETTINGS | {"CHAT_SHOPIFY_URL": "https://key:hush@shop.example"}, "https://"),
        (SHOPIFY_SETTINGS | {"CHAT_SHOPIFY_TOKEN": "hush\n"}, "no spaces"),
        (SHOPIFY_SETTINGS | {"CHAT_SHOPIFY_CLIENT_ID": "id"}, "either CHAT_SHOPIFY_TOKEN"),
        (SHOPIFY_SETTINGS | {"CHAT_ORDERS": "orders.csv"}, "only one of"),
        ({"CHAT_SHOPIFY_TOKEN": "hush"}, "Set CHAT_SHOPIFY_URL"),
        ({"CHAT_WOOCOMMERCE_SECRET": "hush"}, "Set all of"),
    ],
)
def test_invalid_setting_is_reported_without_its_value(create_harness, settings, cause):
    with pytest.raises(SettingsError, match=cause) as exc_info:
        create_harness(**settings)
    assert "hush" not in str(exc_info.value)
