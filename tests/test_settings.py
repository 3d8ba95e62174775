"""Validation of settings when a chat is mounted."""

import pytest

from chatapp import SettingsError


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANTHROPIC_API_KEY", ""),
        ("ANTHROPIC_API_KEY", "hunter2\n"),
        ("ANTHROPIC_BASE_URL", "hunter2"),
        ("CHAT_DATABASE_URL", "mysql://me:hunter2@127.0.0.1/db"),
        ("CHAT_DATABASE_URL", "sqlite://"),
        ("CHAT_VISITOR_LIMIT", "-1"),
        ("CHAT_GUESTS", "maybe"),
        ("CHAT_SECRET_KEY", "hunter2"),
        ("CHAT_ALLOWED_ORIGINS", "*"),
        ("CHAT_ALLOWED_ORIGINS", "https://shop.example/page"),
        ("CHAT_ACCENT", "red;}"),
        ("CHAT_PRIVACY_URL", "javascript:1"),
        ("CHAT_TEXTS", {"no_such_text": "x"}),
        ("CHAT_HELP", "missing"),
        ("CHAT_SMTP_URL", "smtp://me:hunter2@127.0.0.1"),
    ],
)
def test_invalid_setting_raises_one_line_error_without_secrets(create_harness, name, value):
    with pytest.raises(SettingsError, match=name) as error:
        create_harness(**{name: value})
    assert "\n" not in str(error.value) and "hunter2" not in str(error.value)
