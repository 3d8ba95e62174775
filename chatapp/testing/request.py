"""The `Request` that scripts and tests receive, and helpers for content blocks."""

import threading
from dataclasses import dataclass, field
from email.message import Message
from typing import Any

type Json = dict[str, Any]

CHARACTERS_PER_TOKEN = 4
THINKING_TYPES = ("thinking", "redacted_thinking")


def to_blocks(content: str | list[Json]) -> list[Json]:
    """Return `content` as a list of blocks. A string is shorthand for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def filter_blocks(block_type: str, content: str | list[Json]) -> list[Json]:
    return [block for block in to_blocks(content) if block["type"] == block_type]


@dataclass(eq=False)
class Request:
    """A request that `FakeClaude` received."""

    body: Json
    headers: Message = field(repr=False)
    disconnected: threading.Event = field(default_factory=threading.Event, repr=False)
    """Set if the client disconnected before the end of the response."""
    finished: threading.Event = field(default_factory=threading.Event, repr=False)
    """Set when the response ends, successfully or not."""
    usage: Json = field(default_factory=dict, repr=False)
    """The token counts that the response reported, keyed by the API's field names."""

    @property
    def betas(self) -> list[str]:
        """The names in the `anthropic-beta` headers."""
        values = self.headers.get_all("anthropic-beta", [])
        return [name.strip() for value in values for name in value.split(",")]

    @property
    def messages(self) -> list[Json]:
        """The `messages` field of the body."""
        return list(self.body.get("messages", []))

    @property
    def system(self) -> str:
        """The system prompt, with its blocks joined by blank lines."""
        return "\n\n".join(block["text"] for block in to_blocks(self.body.get("system", [])))

    @property
    def tools(self) -> list[str]:
        """The names of the tools in the request."""
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def question(self) -> str:
        """The text of the last user text block, or "" if there is none."""
        text_blocks = self._find_blocks("user", "text")
        return text_blocks[-1]["text"] if text_blocks else ""

    @property
    def results(self) -> list[Json]:
        """The `tool_result` blocks of the last message, each with its tool's `name` added."""
        names = {call["id"]: call["name"] for call in self._find_blocks("assistant", "tool_use")}
        return [
            {**result, "name": names.get(result["tool_use_id"])}
            for message in self.messages[-1:]
            for result in filter_blocks("tool_result", message["content"])
        ]

    def _find_blocks(self, role: str, block_type: str) -> list[Json]:
        return [
            block
            for message in self.messages
            if message["role"] == role
            for block in filter_blocks(block_type, message["content"])
        ]
