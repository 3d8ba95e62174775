"""The events of an answer.

They are stored as JSON. `tag=` and `name=` pin the stored names, and changing one needs a
migration.
"""

from typing import Any, Literal

from msgspec import Struct, field

from chatapp.conversations.participants import Customer, RequestMetadata

type Json = dict[str, Any]

type ToolOutcome = Literal[
    "ok",
    "refused",  # A ToolError, whose message the customer may read.
    "failed",
    "declined",
    "expired",
    "cancelled",
    "unknown",  # The call started, and no result arrived.
]

type FinishReason = Literal[
    "done",
    "length",
    "refusal",
    "stopped",
    "failed",
    "interrupted",
    "timeout",
    "misconfigured",
    "over_budget",  # The daily budget, or the IP address's share of it, was spent.
    "crowded",  # Other answers had reserved the remaining tokens.
]
RETRYABLE_REASONS: set[FinishReason] = {"failed", "interrupted", "timeout", "crowded"}
ERROR_REASONS: set[FinishReason] = RETRYABLE_REASONS | {"misconfigured", "over_budget"}


class _Event(Struct, frozen=True, omit_defaults=True):
    pass


class AnswerStarted(_Event, frozen=True, tag="Began"):
    """The first event of every attempt at an answer."""

    number: int  # The message number in the conversation.
    id: str
    turn: int  # 1 for the answer to the conversation's first question, and so on.
    attempt: int
    agent: str
    metadata: RequestMetadata = field(name="visit")
    at: float
    # The final text of a successful earlier attempt, which is displayed if this attempt fails.
    fallback: tuple[Event, ...] = ()


class PassagesRetrieved(_Event, frozen=True, tag="Consulted"):
    """Help passages were retrieved for the question, and are sent to the model with it."""

    passages: list[Json]


class StepStarted(_Event, frozen=True, tag="StepStarted"):
    """A model request starts. The fields are those of its `Prompt`."""

    prompt_hash: str = field(name="basis")
    window_start: int = field(name="since")


class PhotosRejected(_Event, frozen=True, tag="PhotosRejected"):
    """The API rejected these photos, so every later request omits them."""

    ids: tuple[str, ...]


class Thinking(_Event, frozen=True, tag="Thinking"):
    """The model is generating a block other than text."""


class TextDelta(_Event, frozen=True, tag="Wrote"):
    text: str


class Usage(_Event, frozen=True, tag="Usage"):
    """Billed tokens."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # The part of `cache_write` that went to the one-hour cache.

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.cache_write_1h + other.cache_write_1h,
        )

    @property
    def prompt_tokens(self) -> int:
        """All input tokens, cached or not."""
        return self.input + self.cache_read + self.cache_write


class ModelResponse(_Event, frozen=True, tag="Replied"):
    """A step's content blocks, verbatim, because the next request must echo them."""

    blocks: list[Json]
    stop_reason: str


class ToolCallRequested(_Event, frozen=True, tag="Called"):
    id: str
    name: str
    input: Json
    agent: str
    status: str | None = None
    card: str | None = None
    approval: str | None = None
    is_client: bool = field(default=False, name="client")
    timeout: float = 0
    is_read_only: bool = field(default=False, name="read_only")


class ToolProgress(_Event, frozen=True, tag="Progressed"):
    id: str
    message: str


class ToolCallApproved(_Event, frozen=True, tag="Approved"):
    id: str


class ToolCallClaimed(_Event, frozen=True, tag="Claimed"):
    """One browser tab has claimed a client tool's call."""

    id: str
    tab: str


class ToolResult(_Event, frozen=True, tag="Returned"):
    """A call's result. A second one for the same `id` replaces an unknown outcome."""

    id: str
    outcome: ToolOutcome
    output: Any


class Handoff(_Event, frozen=True, tag="HandedOff"):
    """Another agent takes over. This is also the result of the transfer call `id`."""

    id: str
    source: str
    target: str


class AnswerPaused(_Event, frozen=True, tag="Paused"):
    """The answer waits for approvals or client results. `deadlines` is keyed by call id."""

    deadlines: dict[str, float]


class AnswerResumed(_Event, frozen=True, tag="Resumed"):
    customer: Customer | None = None  # A guest may have signed in during the pause.


class AnswerFinished(_Event, frozen=True, tag="Ended"):
    """Only a late `ToolResult` or an `AnswerRated` can follow this event."""

    reason: FinishReason
    # The title, by URL, of each article in the system prompt that the answer links.
    linked_articles: dict[str, str] = {}


class AnswerRated(_Event, frozen=True, tag="Rated"):
    helpful: bool
    comment: str = ""


Event = (
    AnswerStarted
    | PassagesRetrieved
    | StepStarted
    | PhotosRejected
    | Thinking
    | TextDelta
    | Usage
    | ModelResponse
    | ToolCallRequested
    | ToolProgress
    | ToolCallApproved
    | ToolCallClaimed
    | ToolResult
    | Handoff
    | AnswerPaused
    | AnswerResumed
    | AnswerFinished
    | AnswerRated
)
