"""The list prices and capabilities of known models. Pure."""

import re
from typing import NamedTuple


class ModelInfo(NamedTuple):
    """Prices are dollars for a million tokens."""

    input_price: float
    output_price: float
    cache_read_multiplier: float  # A multiple of `input_price`.
    supports_effort: bool = True


KNOWN_MODELS = frozendict(
    {
        "claude-sonnet-5-6": ModelInfo(2, 10, 0.05),
        "claude-sonnet-5-5": ModelInfo(2, 10, 0.05),
        "claude-sonnet-5": ModelInfo(2, 10, 0.1),
        "claude-opus-5-6": ModelInfo(4, 20, 0.05),
        "claude-opus-5-5": ModelInfo(4, 20, 0.05),
        "claude-opus-5": ModelInfo(5, 25, 0.1),
        # Its prices rise for a prompt above 100,000 tokens, over four times the history window.
        "claude-haiku-5-5": ModelInfo(0.1, 0.5, 0.1),
        "claude-haiku-4-5": ModelInfo(1, 5, 0.1, supports_effort=False),
    }
)
# Providers add prefixes and suffixes, as in "us.anthropic.claude-haiku-4-5-20251001-v1:0".
MODEL_NAME_PATTERN = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:-(\d{1,2}))?(?![\w.])")
# The first version of each family that writes progress updates.
PROGRESS_UPDATE_VERSIONS = frozendict(sonnet=(5, 5), opus=(5, 5), fable=(5, 0), mythos=(5, 1))


def find_model_info(model_id: str) -> ModelInfo | None:
    """Look up `model_id`, in any provider's format. Return None if the model is unknown."""
    match = MODEL_NAME_PATTERN.search(model_id)
    return KNOWN_MODELS.get(match[0]) if match else None


def writes_progress_updates(model_id: str) -> bool:
    """Return whether the model puts its longer text before a tool call in a `thinking` block."""
    match = MODEL_NAME_PATTERN.search(model_id)
    if not match or match[1] not in PROGRESS_UPDATE_VERSIONS:
        return False
    return (int(match[2]), int(match[3] or 0)) >= PROGRESS_UPDATE_VERSIONS[match[1]]
