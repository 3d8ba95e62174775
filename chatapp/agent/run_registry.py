"""The runs of this worker. One transaction flushes the progress of all of them."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from chatapp.agent.leased_run import LeasedRun, log_finished_answer
from chatapp.agent.loop import run_agent
from chatapp.conversations import message_log, queries
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.messages import Message
from chatapp.db import counters
from chatapp.db.counters import CounterKey, CounterKind
from chatapp.db.database import Database
from chatapp.limits.budget import Reservation
from chatapp.limits.cached_prefixes import CachedPrefixes
from chatapp.limits.semaphores import create_busy_error

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

log = logging.getLogger("chatapp.answer")

FLUSH_INTERVAL_SECONDS = 0.5  # A crash can lose this much text.
RENEW_INTERVAL_SECONDS = 2


class RunRegistry:
    """Holds at most `capacity` runs, keyed by lease."""

    def __init__(self, runtime: Runtime, capacity: int) -> None:
        self.last_prefix_tokens = 0  # Of the latest request, to estimate the next answer's first.
        self.cached_prefixes = CachedPrefixes()
        self._runtime, self._capacity = runtime, capacity
        self._by_lease: dict[str | None, LeasedRun] = {}
        self._reserved_slots = 0
        self._flushed_at = self._renewed_at = 0.0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._by_lease)

    def __iter__(self) -> Iterator[LeasedRun]:
        return iter(list(self._by_lease.values()))

    def find_run(self, conversation: Conversation) -> LeasedRun | None:
        """Return the run that holds the lease of `conversation`, if it is on this worker."""
        return self._by_lease.get(conversation.lease)

    @contextmanager
    def reserve_run_slot(self) -> Iterator[None]:
        """Reserve one of `capacity` slots. Raise `RequestError("at_capacity")` if none is free."""
        with self._lock:
            if len(self) + self._reserved_slots >= self._capacity:
                raise create_busy_error()
            self._reserved_slots += 1
        try:
            yield
        finally:
            with self._lock:
                self._reserved_slots -= 1

    def start_run(
        self,
        conversation: Conversation,
        answer: Answer,
        window: Sequence[Message],
        reservation: Reservation | None = None,
    ) -> None:
        """Run an answer whose lease was just committed, in a thread that outlives the request.

        `window` holds the conversation's messages from its `window_start`.
        """
        run = LeasedRun(self._runtime, conversation, answer)
        run.reservation = reservation or run.reservation
        self._by_lease[conversation.lease] = run
        if len(self) == 1:
            self._runtime.poller.request_poll()  # It was polling at the idle rate.
        history = [message for message in window if message.number < answer.number]
        threading.Thread(target=run_agent, args=(run, history), daemon=True).start()

    def interrupt_runs(self) -> None:
        for run in self:
            run.cancel("interrupted")

    def drop_run(self, run: LeasedRun) -> None:
        """Drop a run whose answer another worker has finished, or whose conversation is deleted."""
        log.warning("%s lost its lease", run)
        run.cancel("interrupted")
        self._release_run(run, None)

    def flush(self, database: Database) -> None:
        """Store awaited changes now, and other changes and the metrics at each interval."""
        now = time.monotonic()
        is_flush_due = now - self._flushed_at >= FLUSH_INTERVAL_SECONDS
        is_renewal_due = now - self._renewed_at >= RENEW_INTERVAL_SECONDS
        due_runs = [
            run
            for run in self
            if is_renewal_due or run.needs_immediate_flush or (is_flush_due and run.is_dirty)
        ]
        if due_runs or (self._runtime.metrics and (is_flush_due or not self)):
            self._store_runs(database, due_runs)
        self._flushed_at = now if is_flush_due else self._flushed_at
        self._renewed_at = now if is_renewal_due else self._renewed_at

    def _store_runs(self, database: Database, runs: list[LeasedRun]) -> None:
        with ExitStack() as after_commit, database.write() as db:
            rows = queries.find_conversations(db, [run.conversation.id for run in runs], lock=True)
            leased_rows = {
                run: row._replace(reserved_tokens=run.reservation.tokens)
                for run in runs
                if (row := rows.get(run.conversation.id)) and row.lease == run.conversation.lease
            }
            snapshots = {run: snapshot for run in leased_rows if (snapshot := run.take_snapshot())}
            if snapshots:
                bodies = [(leased_rows[run], snapshot.body) for run, snapshot in snapshots.items()]
                message_log.update_running_answers(db, bodies)
            final_rows = {
                run: message_log.write_messages(db, row, run.answer)
                for run, row in leased_rows.items()
                if run not in snapshots
            }
            # Taken last, so that it includes every token deducted from the reservations above.
            counts = after_commit.enter_context(self._runtime.metrics.take_counts())
            counts += [
                (CounterKey(CounterKind.ANSWERS, run.answer.finish_reason), 1)
                for run in final_rows
                if run.answer.finish_reason
            ]
            counters.increment_counters(db, counts)
        for run in runs:
            if run in snapshots:
                run.mark_flushed(snapshots[run])
            elif run in final_rows:
                self._release_run(run, final_rows[run])
            else:
                self.drop_run(run)

    def _release_run(self, run: LeasedRun, final_row: Conversation | None) -> None:
        if final_row and run.answer.finish_reason:
            log_finished_answer(final_row, run.answer)
        run.release_lease(final_row)
        self._by_lease.pop(run.conversation.lease, None)
        self._runtime.subscribers.wake_subscribers(run.conversation.id)
