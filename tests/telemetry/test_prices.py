"""Converting token usage to cost."""

import pytest

from chatapp import SettingsError
from chatapp.conversations.events import Usage
from chatapp.settings import load_settings
from chatapp.telemetry.prices import calculate_cost


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, 2 + 20 + 0.3 + 10),
        ({"CHAT_MODEL": "global.anthropic.claude-sonnet-5-6"}, 2 + 20 + 0.3 + 10),
        ({"CHAT_MODEL": "claude-opus-5-6"}, 4 + 40 + 0.6 + 20),
        ({"CHAT_MODEL": "claude-haiku-5-5"}, 0.1 + 1 + 0.03 + 0.5),
        ({"CHAT_MODEL": "claude-haiku-4-5@20251001"}, 1 + 10 + 0.3 + 5),
        ({"CHAT_MODEL": "us.anthropic.claude-haiku-4-5-20251001-v1:0"}, 1 + 10 + 0.3 + 5),
        ({"CHAT_MODEL": "claude-sonnet-5-9"}, None),
        ({"CHAT_MODEL": "anthropic/claude-sonnet-5.9"}, None),
        ({"CHAT_PRICES": "input=4, output=10"}, 4 + 20 + 0.6 + 20),
        ({"CHAT_MODEL": "another", "CHAT_PRICES": "input=4, output=10"}, 4 + 20 + 1.2 + 20),
        ({"CHAT_MODEL": "another"}, None),
        ({"CHAT_MODEL": "another", "CHAT_PRICES": "input=1, output=5, cache_read=0"}, 1 + 10 + 5),
        ({"CHAT_PRICES": {"input": 0, "output": 0, "cache_write": 1}}, 4),
    ],
)
def test_cost_uses_configured_or_default_prices(config, expected):
    usage = Usage(1_000_000, 2_000_000, 3_000_000, 4_000_000)
    assert calculate_cost(usage, load_settings(config, ".")) == pytest.approx(expected)


@pytest.mark.parametrize("prices", ["2, 10", "input=2", "input=-1, output=1", "input=2, outpt=1"])
def test_invalid_prices_raise_settings_error(prices):
    with pytest.raises(SettingsError, match="CHAT_PRICES"):
        load_settings({"CHAT_PRICES": prices}, ".")
