"""The loop that synchronizes a worker with the others, through the database."""

import threading
import time
from typing import TYPE_CHECKING

from chatapp.concurrency import get_active_time
from chatapp.conversations import queries
from chatapp.conversations.queries import ConversationVersion
from chatapp.streaming.subscribers import Subscriber

if TYPE_CHECKING:
    from chatapp.runtime import Runtime

POLL_INTERVAL_SECONDS = 0.06
IDLE_POLL_INTERVAL_SECONDS = 1
MIN_SLEEP_SECONDS = 0.005


class DatabasePoller:
    """The worker calls `poll` in a loop."""

    def __init__(self, runtime: Runtime) -> None:
        self.pending_since: float | None = None  # The active time at which polls began to fail.
        self._runtime, self._database = runtime, runtime.database.with_dedicated_pool()
        self._poll_requested = threading.Event()

    def request_poll(self) -> None:
        """End the sleep before the next poll."""
        self._poll_requested.set()

    def poll(self) -> None:
        """Flush the local runs, detect other workers' changes, and sleep until the next poll."""
        runtime, started_at = self._runtime, time.monotonic()
        self._poll_requested.clear()
        if self.pending_since is None:
            self.pending_since = get_active_time()
        runtime.runs.flush(self._database)
        self._detect_changes()
        self.pending_since = None
        is_active = runtime.runs or runtime.subscribers
        interval = POLL_INTERVAL_SECONDS if is_active else IDLE_POLL_INTERVAL_SECONDS
        self._poll_requested.wait(max(started_at + interval - time.monotonic(), MIN_SLEEP_SECONDS))

    def close(self) -> None:
        self.request_poll()
        self._database.close()  # Closing SQLite's last connection removes its write-ahead log.

    def _detect_changes(self) -> None:
        runs, subscribers = list(self._runtime.runs), list(self._runtime.subscribers)
        ids = {run.conversation.id for run in runs}
        ids |= {subscriber.conversation.id for subscriber in subscribers}
        if not ids:
            return
        with self._database.read() as db:
            versions = queries.get_versions(db, ids)
        for run in runs:
            row = versions.get(run.conversation.id)
            if not row or row.lease != run.conversation.lease:
                self._runtime.runs.drop_run(run)
            elif row.stop_requested:
                run.cancel("stopped")
            else:
                run.has_remote_subscriber = row.has_remote_subscriber
        for subscriber in subscribers:
            if _is_stale(subscriber, versions.get(subscriber.conversation.id)):
                subscriber.is_stale = True
                subscriber.wake()


def _is_stale(subscriber: Subscriber, row: ConversationVersion | None) -> bool:
    seen = subscriber.conversation
    if not row or row.version != seen.version:
        return True
    # Each flush of a running answer renews its lease, so a new expiry time signals more text.
    return row.answer_due_at != seen.answer_due_at and not subscriber.run
