"""Request options that depend on the model."""

import pytest

from chatapp.llm.request import build_request_body
from chatapp.settings import load_settings
from tests.llm.helpers import build_prompt


@pytest.mark.parametrize(
    ("model_id", "expected"),
    [
        ("claude-opus-5-6", {"effort": "low"}),
        ("claude-haiku-5-5", {"effort": "low"}),
        ("eu.anthropic.claude-sonnet-5-6", {"effort": "low"}),
        ("claude-haiku-4-5-20251001", None),
    ],
)
def test_effort_defaults_to_low_if_model_supports_it(model_id, expected):
    settings = load_settings({"CHAT_MODEL": model_id}, ".")
    assert build_request_body(settings, build_prompt(), 100, False).get("output_config") == expected
