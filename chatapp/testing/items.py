"""The items of a scripted response."""

import threading
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Text:
    """Deltas of `size` characters, `pace` seconds apart. Consecutive texts share a block."""

    text: str
    size: int = 4
    pace: float = 0.0


@dataclass(frozen=True)
class Thinking:
    """A signed block of reasoning. It stays open for `seconds`, with a ping every `ping_seconds`.

    It is empty if the request's `thinking.display` is "updates" or "omitted".
    """

    text: str = ""
    seconds: float = 0.0
    ping_seconds: float = 5.0


@dataclass(frozen=True)
class ProgressUpdate:
    """Text for the user before a tool call, which current models send as a thinking block.

    It is empty unless the request's `thinking.display` is "updates" or "summarized".
    """

    text: str


@dataclass(frozen=True)
class RedactedThinking:
    """A thinking block that contains only opaque data."""


@dataclass(frozen=True)
class ToolCall:
    """A `tool_use` block. If `id` is None, a new id is generated each time it is sent."""

    name: str
    input: dict[str, Any] = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Wait:
    """A delay of `until` seconds, or until that event is set. If first, it delays the headers."""

    until: float | threading.Event


@dataclass(frozen=True)
class Fail:
    """An HTTP error response, or an `error` event if the stream has started."""

    status: int = 529
    type: str | None = None
    error_code: str | None = None
    retry_after: float | str | None = None
    message: str = "A scripted failure."


@dataclass(frozen=True)
class Drop:
    """An end of the body without `message_stop`, or an aborted connection if `clean` is false."""

    clean: bool = True


@dataclass(frozen=True)
class Finish:
    """The stop reason and token counts. A value that is None is derived from the content."""

    stop_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read: int = 0
    cache_write: int = 0


# Not a `type` alias, which `isinstance` does not accept.
Item = (
    str
    | Text
    | Thinking
    | ProgressUpdate
    | RedactedThinking
    | ToolCall
    | Wait
    | Fail
    | Drop
    | Finish
)
