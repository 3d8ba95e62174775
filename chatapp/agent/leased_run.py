"""A run whose worker holds the answer's lease, and so stores it and reserves its tokens."""

import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, override

from chatapp.agent.run import BudgetExceededError, Run, count_events, format_log_prefix
from chatapp.concurrency import get_active_time
from chatapp.conversations import events as e
from chatapp.conversations import message_log, queries, transitions
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.messages import encode_message
from chatapp.db.counters import CounterKind
from chatapp.errors import DatabaseUnavailableError, RequestError
from chatapp.limits.budget import Reservation, TokenEstimate, estimate_request, renew_reservation
from chatapp.llm import RequestCancelledError
from chatapp.llm.models import find_model_info
from chatapp.llm.prompt import Prompt, estimate_message_tokens
from chatapp.telemetry.prices import count_budget_tokens

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

log = logging.getLogger("chatapp.answer")

CANCEL_GRACE_SECONDS = 1
RESERVATION_TIMEOUT_SECONDS = 15  # A started answer waits this long for others to release tokens.
RESERVATION_POLL_SECONDS = 0.5
LATE_RESULT_POLL_SECONDS = 0.2


class Snapshot(NamedTuple):
    change_count: int
    body: str


class LeasedRun(Run):
    """`RunRegistry.flush` stores it, in one transaction with the worker's other runs."""

    def __init__(self, runtime: Runtime, conversation: Conversation, answer: Answer) -> None:
        super().__init__(runtime, conversation, answer)
        self.has_lease = True
        self.final_row: Conversation | None = None  # Set once the pause or the finish is stored.
        self.has_remote_subscriber = False
        self._flushed_count = self._awaited_count = 0
        self._deadline = get_active_time() + runtime.settings.answer_seconds

    @property
    def has_lost_lease(self) -> bool:
        return not self.has_lease and not self.final_row

    @property
    def is_dirty(self) -> bool:
        return self._change_count > self._flushed_count

    @property
    def needs_immediate_flush(self) -> bool:
        """Whether a thread here, or a subscriber on another worker, waits for the next flush."""
        is_awaited = self._awaited_count > self._flushed_count
        return is_awaited or (self.has_remote_subscriber and self.is_dirty)

    @override
    def cancel(self, reason: e.FinishReason) -> None:
        if not self.cancel_reason:
            self._deadline = get_active_time() + CANCEL_GRACE_SECONDS
        super().cancel(reason)

    def enforce_deadline(self, now: float) -> None:
        """Cancel a run that is past its deadline, and finish one that ignores its cancellation."""
        if now > self._deadline:
            if self.cancel_reason:
                self.finish(self.cancel_reason)  # The loop is blocked in an uninterruptible call.
            self.cancel("timeout")

    @override
    def record_result(self, result: e.ToolResult) -> None:
        """Store `result`, even if the answer has continued or finished without it."""
        if self.record(result) and self.flush():
            return
        while True:
            with suppress(DatabaseUnavailableError):
                if try_store_late_result(
                    self.runtime, self.conversation.id, self.answer.number, result
                ):
                    return
            time.sleep(LATE_RESULT_POLL_SECONDS)

    @override
    def flush(self) -> bool:
        change_count = self._request_flush()
        self.wait_until(lambda: self._flushed_count >= change_count or not self.has_lease)
        return self._flushed_count >= change_count

    def take_snapshot(self) -> Snapshot | None:
        """Encode the running answer. Return None once it has paused or finished, and is final."""
        with self._lock:
            if not self.answer.is_running:
                return None
            return Snapshot(self._change_count, encode_message(self.answer))

    def mark_flushed(self, snapshot: Snapshot) -> None:
        """Call it after the transaction that stored `snapshot` has committed."""
        with self._lock:
            self._flushed_count = snapshot.change_count
            self._changed.notify_all()

    def release_lease(self, final_row: Conversation | None) -> None:
        """`final_row` is None if the lease was lost before the answer was stored."""
        with self._lock:
            self.final_row, self.has_lease = final_row, False
            if final_row:
                self._flushed_count = self._change_count
            self._changed.notify_all()

    @override
    def reserve_tokens(self, prompt: Prompt, max_tokens: int) -> int:
        """The first request's tokens were reserved with the question, so this seldom writes."""
        settings, runs = self.runtime.settings, self.runtime.runs
        deadline = time.monotonic() + RESERVATION_TIMEOUT_SECONDS
        while settings.daily_tokens:
            # Estimated for each attempt, since another answer may have cached the prefix meanwhile.
            estimate = estimate_request(
                settings, prompt, max_tokens, prompt in runs.cached_prefixes
            )
            runs.last_prefix_tokens = estimate.input - estimate_message_tokens(prompt.messages)
            if self.reservation.can_cover(estimate):
                break
            try:
                self._renew_reservation(estimate)
            except DatabaseUnavailableError:  # The watchdog cancels the run if the outage lasts.
                self.cancellation.sleep(RESERVATION_POLL_SECONDS)
            except RequestError as error:
                if error.code == "budget_spent":
                    raise BudgetExceededError("over_budget") from None
                if time.monotonic() >= deadline:
                    raise BudgetExceededError("crowded") from None
                # Release the reservation before retrying, to avoid a deadlock between runs.
                self.reservation = Reservation()
                self.cancellation.sleep(RESERVATION_POLL_SECONDS)
            self.cancellation.raise_if_cancelled()
        return min(max_tokens, self.reservation.max_output or max_tokens)

    @override
    def deduct_usage(self, prompt: Prompt, usage: e.Usage) -> None:
        if find_model_info(self.runtime.settings.model):  # Only these get the one-hour cache.
            self.runtime.runs.cached_prefixes.record_usage(prompt, usage)
        tokens = count_budget_tokens(usage, self.runtime.settings)
        self.reservation.deduct_tokens(tokens, is_input_known=usage.prompt_tokens > 0)

    def _renew_reservation(self, estimate: TokenEstimate) -> None:
        previous, ip_hash = self.reservation, self.answer.started.metadata.ip_hash
        try:
            with self.runtime.database.write() as db:
                row = queries.find_conversation(db, self.conversation.id, lock=True)
                if not row or row.lease != self.conversation.lease:
                    raise RequestCancelledError
                # Assigned while the row is locked, or a flush could overwrite it with the old one.
                row, self.reservation = renew_reservation(
                    db, self.runtime.settings, row, ip_hash, estimate, previous.tokens
                )
                queries.save_conversation(db, row)
        except DatabaseUnavailableError:
            self.reservation = previous
            raise

    @override
    def _notify_recorded(self) -> None:
        self.runtime.subscribers.wake_subscribers(self.conversation.id)
        if not self.answer.is_running:
            self._request_flush()

    def _request_flush(self) -> int:
        with self._lock:
            change_count = self._awaited_count = self._change_count
        self.runtime.poller.request_poll()
        return change_count


def try_store_late_result(
    runtime: Runtime, conversation_id: str, answer_number: int, result: e.ToolResult
) -> bool:
    """Store a result that its answer did not wait for. Return False while that answer runs."""
    with runtime.database.write() as db:
        conversation = queries.find_conversation(db, conversation_id, lock=True)
        answer = message_log.load_answer(db, conversation_id, answer_number)
        if not conversation or not answer:
            return True
        if answer.is_running:
            return False
        if events := transitions.accept_late_result(answer, result):
            answer.apply(*events)
            message_log.write_messages(db, conversation, answer)
    report_stored_events(runtime, conversation, answer, events)
    return True


def report_stored_events(
    runtime: Runtime, conversation: Conversation, answer: Answer, events: list[e.Event]
) -> None:
    """Count and log `events` that were applied outside a run. Call it after the commit."""
    count_events(runtime.metrics, runtime.agents, answer, events)
    if answer.finish_reason and any(isinstance(event, e.AnswerFinished) for event in events):
        runtime.metrics.increment(CounterKind.ANSWERS, answer.finish_reason)
        log_finished_answer(conversation, answer)


def log_finished_answer(conversation: Conversation, answer: Answer) -> None:
    """Call it after the commit. Until then, another worker may store a different finish reason."""
    prefix, usage = format_log_prefix(conversation, answer), answer.usage
    log.info(
        "%s outcome=%s input=%d output=%d",
        *(prefix, answer.finish_reason, usage.prompt_tokens, usage.output),
    )
