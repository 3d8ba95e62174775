"""Progress updates: text for the customer that precedes a tool call, in a `thinking` block.

Such a block is empty by default. With `THINKING_OPTION` it has text, and reasoning stays empty.
"""

import logging

from chatapp.conversations.events import Json
from chatapp.llm.errors import ModelError
from chatapp.llm.models import writes_progress_updates

logger = logging.getLogger("chatapp.llm")

BETA_NAME = "thinking-display-updates-2026-08-18"
THINKING_OPTION: Json = {"type": "adaptive", "display": "updates"}


class ProgressUpdateSupport:
    """Tracks whether one client's requests should carry `THINKING_OPTION`."""

    def __init__(self, model_id: str) -> None:
        self.rejection: ModelError | None = None
        # On other models, the option is an error or turns thinking on.
        self._is_needed = writes_progress_updates(model_id)

    @property
    def is_enabled(self) -> bool:
        return self._is_needed and not self.rejection

    def record_response(self, model_id: str, rejection: ModelError | None) -> None:
        """Record that `model_id` responded, after any `rejection` of a request with the option."""
        # CHAT_MODEL may be a deployment name or an ARN, which does not identify the model.
        self._is_needed |= writes_progress_updates(model_id)
        if rejection and not self.rejection:
            self.rejection = rejection
            logger.warning("Continuing without `thinking.display`. %s", rejection)
