"""Protects a worker's answers from timeouts, database outages and a blocked event loop.

- It cancels an answer that is past its deadline.
- If an outage lasts, it interrupts all answers, since their text may never be stored.
- While a tool blocks the event loop, other workers would treat this one as dead. So a native thread
  renews its leases, and logs where the loop is blocked.
"""

import logging
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from chatapp import concurrency
from chatapp.conversations.leases import renew_process_leases
from chatapp.errors import DatabaseUnavailableError
from chatapp.tools.definition import find_running_tool

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

log = logging.getLogger("chatapp.worker")

CHECK_INTERVAL_SECONDS = 0.25
OUTAGE_TIMEOUT_SECONDS = 10
MONITOR_INTERVAL_SECONDS = 0.5
# Counted in intervals and not timed, so that a suspended process does not look like a blocked loop.
BLOCKED_INTERVAL_COUNT = 4


class Watchdog:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._missed_intervals = 0  # The monitor's intervals since the loop last ran `_check_runs`.
        self._is_stopped = False

    def start(self) -> None:
        """Call it on the event loop's thread."""
        self._runtime.scheduler.schedule_task(CHECK_INTERVAL_SECONDS, self._check_runs)
        if concurrency.is_gevent_patched():  # Native threads cannot block each other.
            loop_thread_id = concurrency.get_native_thread_id()
            concurrency.start_native_thread(partial(self._monitor_loop, loop_thread_id))

    def stop(self) -> None:
        self._is_stopped = True

    def _check_runs(self) -> None:
        """This uses no database, so it keeps running while the poller hangs."""
        runtime, now = self._runtime, concurrency.get_active_time()
        self._missed_intervals, pending_since = 0, runtime.poller.pending_since
        for run in runtime.runs:
            run.enforce_deadline(now)
        if pending_since is not None and now - pending_since > OUTAGE_TIMEOUT_SECONDS:
            runtime.runs.interrupt_runs()
            runtime.subscribers.disconnect_subscribers()

    def _monitor_loop(self, loop_thread_id: int) -> None:
        # After CHAT_ANSWER_SECONDS the leases are left to expire, so that Retry is offered.
        max_intervals = self._runtime.settings.answer_seconds / MONITOR_INTERVAL_SECONDS
        database = self._runtime.database
        while not self._is_stopped:
            concurrency.sleep_native_thread(MONITOR_INTERVAL_SECONDS)
            self._missed_intervals = missed = self._missed_intervals + 1
            if missed == BLOCKED_INTERVAL_COUNT:
                _log_blocking_call(loop_thread_id)
            if BLOCKED_INTERVAL_COUNT <= missed <= max_intervals:
                with suppress(DatabaseUnavailableError), database.write_unpooled() as db:
                    renew_process_leases(db)


def _log_blocking_call(thread_id: int) -> None:
    frame = sys._current_frames()[thread_id]
    tool_name = find_running_tool(frame)
    log.warning(
        "%s is blocking the worker, at %s line %s. All its requests and answers have to wait. "
        "Use a driver that works with gevent, or move that call to gevent's thread pool.",
        f"tool={tool_name}" if tool_name else f"The function {frame.f_code.co_name}",
        frame.f_code.co_filename,
        frame.f_lineno,
    )
