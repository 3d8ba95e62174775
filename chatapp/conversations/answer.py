"""The reducer, which folds events into an `Answer`.

The HTML, the JSON formats and the model's history are all projections of that state.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from msgspec import structs

from chatapp.conversations import events as e

type AnswerStatus = Literal[
    "submitted", "thinking", "streaming", "waiting", "done", "stopped", "error"
]

# The API's stop reasons that leave the text incomplete, with the finish reason for each.
TRUNCATING_STOP_REASONS: frozendict[str, e.FinishReason] = frozendict(
    max_tokens="length",
    model_context_window_exceeded="length",
    refusal="refusal",
    schema_enforcement_failed="failed",
)


@dataclass(slots=True)
class TextPart:
    """Consecutive text of an answer. While `state` is "open", deltas are appended to it."""

    text: str
    state: Literal["open", "complete", "truncated"] = "open"


@dataclass(slots=True)
class ToolCall:
    """The state of one tool call."""

    request: e.ToolCallRequested
    is_approved: bool = False
    progress: str | None = None
    tab: str | None = None
    deadline: float | None = None
    result: e.ToolResult | None = None

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def awaiting(self) -> Literal["approval", "client"] | None:
        """The input that the call needs from the customer's side, if any."""
        if self.result:
            return None
        if self.request.approval is not None and not self.is_approved:
            return "approval"
        return "client" if self.request.is_client else None

    @property
    def state(self) -> Literal["running", "waiting", "done", "error"]:
        """The state that the JSON API reports."""
        if self.result:
            return "done" if self.result.outcome == "ok" else "error"
        return "waiting" if self.awaiting else "running"


type Part = TextPart | ToolCall | e.Handoff


@dataclass(slots=True)
class Step:
    """One model request, with its output."""

    started: e.StepStarted
    first_event_index: int  # The index of `started` in `Answer.events`.
    parts: list[Part] = field(default_factory=list)
    response: e.ModelResponse | None = None
    output_tokens: int = 0

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def uses_tools(self) -> bool:
        """Whether the step has a tool call or a handoff."""
        return not all(isinstance(part, TextPart) for part in self.parts)


class Answer:
    """One attempt at an answer. It is running, paused on a call, or finished."""

    author = "assistant"

    def __init__(self, events: Iterable[e.Event]) -> None:
        started, *later_events = events
        assert isinstance(started, e.AnswerStarted)
        self.started = started
        self.number, self.id, self.at = started.number, started.id, started.at
        self.agent, self.customer = started.agent, started.metadata.customer
        self.events: list[e.Event] = [started]
        self.retrieval: e.PassagesRetrieved | None = None
        self.rejected_photos: tuple[str, ...] = ()
        self.steps: list[Step] = []
        self.parts: list[Part] = []
        self.calls: dict[str, ToolCall] = {}
        self.open_text: TextPart | None = None
        self.usage = e.Usage()
        self.late_result_count = 0
        self.is_paused = False
        self.finish_reason: e.FinishReason | None = None
        self.rating: e.AnswerRated | None = None
        self.is_replaced = False  # Set once a later attempt exists.
        self.apply(*later_events)

    def apply(self, *events: e.Event) -> None:
        """Append `events`, and update the state."""
        for event in events:
            self._reduce(event)  # First, so that a thread which sees an event also sees its effect.
            # Consecutive deltas are merged, so that no event index depends on network chunking.
            if isinstance(event, e.TextDelta) and isinstance(last := self.events[-1], e.TextDelta):
                self.events[-1] = e.TextDelta(last.text + event.text)
            else:
                self.events.append(event)

    def _reduce(self, event: e.Event) -> None:
        match event:
            case e.TextDelta() if self.open_text:
                self.open_text.text += event.text
            case e.TextDelta(text):
                self.open_text = TextPart(text)
                self._add_part(self.open_text)
            case e.PassagesRetrieved():
                self.retrieval = event
            case e.StepStarted():
                self.steps.append(Step(event, len(self.events)))
            case e.PhotosRejected(ids):
                self.rejected_photos += ids
            case e.Thinking():
                self._close_text("complete")
            case e.Usage():
                self.usage += event
                if self.steps:
                    self.steps[-1].output_tokens += event.output
            case e.ModelResponse(_, stop_reason):
                self.steps[-1].response = event
                is_truncated = stop_reason in TRUNCATING_STOP_REASONS
                self._close_text("truncated" if is_truncated else "complete")
            case e.ToolCallRequested(id):
                self.calls[id] = ToolCall(event)
                self._add_part(self.calls[id])
            case e.ToolProgress(id, message):
                self.calls[id].progress = message
            case e.ToolCallApproved(id):
                self.calls[id].is_approved, self.calls[id].deadline = True, None
            case e.ToolCallClaimed(id, tab):
                self.calls[id].tab = tab
            case e.ToolResult(id):
                self.late_result_count += self.calls[id].result is not None
                self.calls[id].result = event
            case e.Handoff():
                self.agent = event.target
                self._add_part(event)
            case e.AnswerPaused(deadlines):
                self.is_paused = True
                for id, deadline in deadlines.items():
                    self.calls[id].deadline = deadline
            case e.AnswerResumed(customer):
                self.is_paused, self.customer = False, customer or self.customer
            case e.AnswerFinished(reason):
                self._close_text("truncated")
                self.finish_reason, self.is_paused = reason, False
            case e.AnswerRated():
                self.rating = event

    @property
    def attempt_key(self) -> str:
        return f"{self.id}-{self.started.attempt}"

    @property
    def is_running(self) -> bool:
        return not (self.is_paused or self.finish_reason)

    @property
    def open_calls(self) -> list[ToolCall]:
        """The calls that have no result yet."""
        return [call for call in list(self.calls.values()) if not call.result]

    @property
    def deadline(self) -> float | None:
        """The earliest deadline of the calls that the answer is paused on."""
        return min((call.deadline for call in self.open_calls if call.deadline), default=None)

    @property
    def status(self) -> AnswerStatus:
        """The status that the JSON API reports."""
        if self.finish_reason:
            if self.finish_reason in e.ERROR_REASONS:
                return "error"
            return "stopped" if self.finish_reason == "stopped" else "done"
        if self.is_paused:
            return "waiting"
        if self.open_text:
            return "streaming"
        return "thinking" if self.steps else "submitted"

    @property
    def displayed_attempt(self) -> Answer:
        """This attempt or, if it produced no usable text, the previous attempt's final text.

        This attempt's tool calls are always included, since they may have had side effects.
        """
        if not (self.started.fallback and self._needs_fallback):
            return self
        started = structs.replace(self.started, attempt=self.started.attempt - 1, fallback=())
        tool_events, rating = self.split_events()[0], [self.rating] if self.rating else []
        return Answer([started, self.usage, *tool_events, *self.started.fallback, *rating])

    def split_events(self) -> tuple[list[e.Event], list[e.Event]]:
        """Return the tool steps' events, which a retry keeps, and the final text's events."""
        last_step = self.steps[-1] if self.steps else None
        has_final_text = last_step and not last_step.uses_tools
        boundary = last_step.first_event_index if last_step and has_final_text else len(self.events)
        tool_events: list[e.Event] = []
        final_events: list[e.Event] = []
        for index, event in enumerate(self.events):
            if isinstance(event, e.AnswerStarted | e.Usage | e.AnswerPaused | e.AnswerResumed):
                continue
            is_closing = isinstance(event, e.AnswerFinished | e.AnswerRated)
            is_kept = isinstance(event, e.ToolResult) or (index < boundary and not is_closing)
            (tool_events if is_kept else final_events).append(event)
        return tool_events, final_events

    @property
    def _needs_fallback(self) -> bool:
        last_step = self.steps[-1] if self.steps else None
        if self.finish_reason == "stopped":
            return not last_step or last_step.uses_tools or not last_step.text
        if self.finish_reason == "done":
            return bool(last_step and last_step.uses_tools)  # Its approval request went unanswered.
        return self.finish_reason not in (None, "length")

    def _add_part(self, part: Part) -> None:
        self.parts.append(part)
        self.steps[-1].parts.append(part)

    def _close_text(self, state: Literal["complete", "truncated"]) -> None:
        if self.open_text:
            self.open_text.state, self.open_text = state, None
