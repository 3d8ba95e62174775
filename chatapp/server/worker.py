"""The chat's lifecycle in one process: start after the fork, drain, and close."""

import secrets
import threading
import time
from functools import partial
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakSet

from chatapp.agent.recovery import AnswerRecovery
from chatapp.conversations.retention import delete_expired_data
from chatapp.db.counters import CounterKey, CounterKind, set_counter
from chatapp.desk import assignments, indexer, tickets
from chatapp.server import job_runner
from chatapp.server.scheduler import Task
from chatapp.streaming.watchdog import Watchdog
from chatapp.tools.event_loop import isolate_event_loops

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

CLEANUP_INTERVAL_SECONDS = 600
ERASURE_INTERVAL_SECONDS = 5
FINAL_FLUSH_TIMEOUT_SECONDS = 2
STREAM_GAUGE_TTL_SECONDS = 5  # A dead worker's streams drop out of the sum after this long.


class Worker:
    """`id` is "" until it has started."""

    instances: ClassVar[WeakSet[Worker]] = WeakSet()  # For gunicorn's hooks.

    def __init__(self, runtime: Runtime) -> None:
        self.id = ""
        self._runtime, self._watchdog = runtime, Watchdog(runtime)
        self._reported_stream_count = 0
        self._lock = threading.Lock()
        self.instances.add(self)

    def start(self) -> None:
        """Start the background tasks. Call it after the fork. Later calls do nothing."""
        if self.id:
            return
        with self._lock:
            if not self.id:
                self.id = secrets.token_hex(8)
                isolate_event_loops()
                self._watchdog.start()
                self._schedule_tasks()
                self._runtime.scheduler.start()

    def _schedule_tasks(self) -> None:
        runtime, database, scheduler = (
            self._runtime,
            self._runtime.database,
            self._runtime.scheduler,
        )
        retention_days = runtime.settings.retention_days
        tasks: list[tuple[float, Task]] = [
            (0, runtime.poller.poll),
            (1, self._report_streams_if_open),
            (1, runtime.read_timeouts.abort_overdue_reads),
            (1, runtime.offer.refresh),
            (1, partial(assignments.expire_statuses, runtime)),
            (indexer.INDEX_INTERVAL_SECONDS, partial(indexer.index_in_background, database)),
            (CLEANUP_INTERVAL_SECONDS, partial(tickets.dequeue_delivered_tickets, database)),
            (CLEANUP_INTERVAL_SECONDS, partial(delete_expired_data, database, retention_days)),
        ]
        for interval, task in tasks:
            scheduler.schedule_task(interval, task)
        if database.path:
            run_erasure_jobs = partial(job_runner.run_erasure_jobs, runtime)
            scheduler.schedule_critical_task(ERASURE_INTERVAL_SECONDS, run_erasure_jobs)
        scheduler.schedule_critical_task(1, AnswerRecovery(runtime).recover_expired_answers)
        # A mail that is interrupted would be sent twice.
        scheduler.schedule_critical_task(1, partial(job_runner.run_mail_jobs, runtime))

    def report_streams(self) -> None:
        """Write this worker's part of the `chat_open_streams` gauge."""
        count = len(self._runtime.subscribers)
        key = CounterKey(CounterKind.STREAMS, self.id, time.time() + STREAM_GAUGE_TTL_SECONDS)
        with self._runtime.database.write() as db:
            set_counter(db, key, count)
        self._reported_stream_count = count

    def _report_streams_if_open(self) -> None:
        if self._runtime.subscribers or self._reported_stream_count:
            self.report_streams()

    def drain(self) -> None:
        """Start no new background work, and let the running answers finish."""
        scheduler, subscribers = self._runtime.scheduler, self._runtime.subscribers
        scheduler.is_draining = True
        # A stream that waits for staff never ends by itself. Its client reconnects elsewhere.
        scheduler.schedule_task(0.25, partial(subscribers.disconnect_subscribers, idle_only=True))

    @property
    def is_draining(self) -> bool:
        return self._runtime.scheduler.is_draining

    @property
    def is_busy(self) -> bool:
        """Whether exiting now would lose work."""
        runtime = self._runtime
        has_threads = runtime.tool_executor.active_calls or runtime.scheduler.running_critical_tasks
        return bool(runtime.runs or runtime.metrics or has_threads)

    def close(self) -> None:
        """Interrupt the running answers, wait briefly until that is stored, and stop."""
        runtime = self._runtime
        runtime.scheduler.is_draining = True
        runtime.runs.interrupt_runs()
        deadline = time.monotonic() + FINAL_FLUSH_TIMEOUT_SECONDS
        while self.id and (runtime.runs or runtime.metrics) and time.monotonic() < deadline:
            runtime.poller.request_poll()
            time.sleep(0.01)
        runtime.subscribers.disconnect_subscribers()
        self._watchdog.stop()
        runtime.scheduler.stop()
        runtime.poller.close()
