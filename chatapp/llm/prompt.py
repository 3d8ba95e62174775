"""The content of one model request, and estimates of its size. Pure."""

from dataclasses import dataclass, field

from chatapp.conversations.events import Json
from chatapp.conversations.results import serialize_output

THINKING_BLOCK_TYPES = ("thinking", "redacted_thinking")
# Until the request is encoded, a photo is a block of this type with an `id`.
PHOTO_BLOCK_TYPE = "photo"
UNAVAILABLE_PHOTO_BLOCK = {
    "type": "text",
    "text": "[A photo was sent, but cannot be shown to you.]",
}
# An upper bound for a stored photo. The context window therefore holds at most 13, and the API
# accepts 20 before its limits on images tighten.
TOKENS_PER_PHOTO = 1_600


@dataclass(frozen=True)
class Prompt:
    system: str  # The part of the system prompt that all conversations share.
    tools: list[Json]
    messages: list[Json]
    window_start: int  # The number of the oldest included message.
    prompt_hash: str  # Covers all that a thinking signature binds, except this answer's steps.
    dynamic_system: str = ""  # The part of the system prompt for this conversation.
    photos: dict[str, bytes] = field(default_factory=dict)  # JPEGs by id.
    article_tokens: int = 0  # An estimate for the help articles in `system`.

    @property
    def prefix_tokens(self) -> int:
        """An estimate for the system prompt and the tools."""
        prefix = {"system": [self.system, self.dynamic_system], "tools": self.tools}
        return estimate_tokens(serialize_output(prefix))

    @property
    def total_tokens(self) -> int:
        """An estimate for the whole request."""
        return self.prefix_tokens + estimate_message_tokens(self.messages)


def estimate_tokens(text: str) -> int:
    """Count one token for four ASCII characters, or for one three-byte character."""
    size = len(text.encode())
    return size // 4 + (size - len(text)) // 8


def estimate_message_tokens(messages: list[Json]) -> int:
    photo_tokens = TOKENS_PER_PHOTO * len(get_photo_ids(messages))
    return estimate_tokens(serialize_output(messages)) + photo_tokens


def get_photo_ids(messages: list[Json]) -> list[str]:
    """Return the ids of the photo blocks in `messages`, oldest first."""
    blocks = (block for message in messages for block in message["content"])
    return [block["id"] for block in blocks if block["type"] == PHOTO_BLOCK_TYPE]
