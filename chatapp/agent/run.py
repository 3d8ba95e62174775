"""A run: the in-memory state of an answer, from its start or resumption to its pause or finish."""

import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec import json, structs

from chatapp.agent.agents import AgentRegistry, HelpSection
from chatapp.conversations import events as e
from chatapp.conversations import transitions
from chatapp.conversations.answer import Answer, ToolCall
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.sources import select_linked_articles
from chatapp.db.counters import CounterKind
from chatapp.limits.budget import Reservation
from chatapp.llm import CancellationToken
from chatapp.llm.prompt import Prompt
from chatapp.telemetry.metrics import MetricsBuffer

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

_event_decoder = json.Decoder(e.Event)


class BudgetExceededError(Exception):
    """The budget cannot cover an answer's next request."""

    def __init__(self, finish_reason: e.FinishReason) -> None:
        super().__init__(finish_reason)
        self.finish_reason = finish_reason


class Run:
    """Thread-safe. It stores and reserves nothing, which `LeasedRun` adds. Its usage is counted.

    `conversation` need not be in the database. `agents` defaults to the runtime's.
    """

    def __init__(
        self,
        runtime: Runtime,
        conversation: Conversation,
        answer: Answer,
        agents: AgentRegistry | None = None,
    ) -> None:
        self.runtime, self.conversation, self.answer = runtime, conversation, answer
        self.agents = agents or runtime.agents
        self.reservation = Reservation(conversation.reserved_tokens)
        self.cancellation = CancellationToken()
        self.cancel_reason: e.FinishReason | None = None
        self.help_section: HelpSection | None = None  # Set by the first request.
        self._change_count = 0
        # Under gevent, notifying through a plain Lock switches greenlets while holding it.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)

    def record(self, *events: e.Event) -> bool:
        """Apply `events`. Return False if there are none, or if the answer is no longer running."""
        with self._lock:
            if not (events and self.answer.is_running):
                return False
            self.answer.apply(
                *(_validate_event(self._add_linked_articles(event)) for event in events)
            )
            self._change_count += 1
            if not isinstance(events[-1], e.TextDelta):
                self._changed.notify_all()
        count_events(self.runtime.metrics, self.agents, self.answer, events)
        self._notify_recorded()
        return True

    def record_if_open(self, call: ToolCall, event: e.Event) -> bool:
        """Like `record`, unless `call` already has a result."""
        with self._lock:
            return not call.result and self.record(event)

    def wait_until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """`condition` is evaluated after each flush, and each event other than text."""
        with self._lock:
            self._changed.wait_for(condition, timeout)

    def finish(self, reason: e.FinishReason) -> None:
        """Close the open calls, and finish the answer now."""
        with self._lock:
            self.record(*transitions.finish_answer(self.answer, reason))

    def cancel(self, reason: e.FinishReason) -> None:
        """Abort the model request. The loop then records the remaining text, and finishes."""
        with self._lock:
            if self.cancel_reason:
                return
            self.cancel_reason = reason
            self._changed.notify_all()
        self.cancellation.cancel()

    def _add_linked_articles(self, event: e.Event) -> e.Event:
        """The system prompt is not stored, so `AnswerFinished` records its linked articles."""
        if not (isinstance(event, e.AnswerFinished) and self.help_section):
            return event
        articles = select_linked_articles(self.answer, self.help_section.titles_by_url)
        return structs.replace(event, linked_articles=articles)

    # `LeasedRun` overrides the rest.

    def record_result(self, result: e.ToolResult) -> None:
        self.record(result)

    def flush(self) -> bool:
        """Wait until all recorded events are durable. Return False if they never will be."""
        return True

    def reserve_tokens(self, prompt: Prompt, max_tokens: int) -> int:
        """Return the `max_tokens` that the budget allows, or raise `BudgetExceededError`."""
        return max_tokens

    def deduct_usage(self, prompt: Prompt, usage: e.Usage) -> None:
        """Deduct the recorded `usage` of the request `prompt` from the reservation."""

    def _notify_recorded(self) -> None:
        pass

    def __str__(self) -> str:
        return format_log_prefix(self.conversation, self.answer)


def format_log_prefix(conversation: Conversation, answer: Answer) -> str:
    return f"conversation={conversation.id} answer={answer.id}"


def count_events(
    metrics: MetricsBuffer, agents: AgentRegistry, answer: Answer, events: Iterable[e.Event]
) -> None:
    """Count the tokens and tool results in `events`, which were just applied to `answer`."""
    for event in events:
        if isinstance(event, e.Usage):
            metrics.record_usage(event, answer.started.metadata.ip_hash)
        elif isinstance(event, e.ToolResult):
            request = answer.calls[event.id].request
            name = request.name if request.name in agents.get_tools(request.agent) else "?"
            metrics.increment(CounterKind.TOOL_CALLS, f"{name} {event.outcome}")


def _validate_event(event: e.Event) -> e.Event:
    """Round-trip `event`, so that a bad one fails this answer and not the shared flush."""
    return event if isinstance(event, e.TextDelta) else _event_decoder.decode(json.encode(event))
