"""Limits a worker's PostgreSQL connections, and closes those that it no longer needs.

SQLAlchemy's pool never shrinks, and lets a new caller overtake those that wait. With few
connections, that starves some requests until they time out.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import sqlalchemy as sa

# Periodic tasks overlap briefly even in an idle worker, which must not open more connections.
GROW_AFTER_SECONDS = 0.05
SHRINK_AFTER_SECONDS = 5
POOL_TIMEOUT_SECONDS = 3


class ConnectionLimiter:
    """Admits transactions in FIFO order: one at a time when idle, and `max_size` under load."""

    def __init__(self, engine: sa.Engine, max_size: int) -> None:
        self._engine, self._max_size = engine, max_size
        self._size, self._shrink_at = 1, 0.0
        self._queue: deque[threading.Event] = deque()  # The first `_size` entries are admitted.
        self._reserved_count, self._succeeded_at = 0, 0.0
        self._lock = threading.Lock()

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Wait for a free connection. Raise `sa.exc.TimeoutError` if the queue stalls."""
        admitted = threading.Event()
        try:
            with self._lock:
                self._queue.append(admitted)
                self._admit_waiters()
            if not admitted.wait(GROW_AFTER_SECONDS):
                self._grow_pool()
                self._wait_while_progressing(admitted)
            yield
            self._succeeded_at = time.monotonic()
        finally:
            with self._lock:
                self._queue.remove(admitted)
                self._admit_waiters()
                self._shrink_pool_if_idle()

    @contextmanager
    def acquire_reserved_slot(self) -> Iterator[None]:
        """Bypass the queue. Only one thread may call this, so it adds one connection."""
        self._reserved_count += 1
        try:
            self._grow_pool()
            yield
        finally:
            self._reserved_count -= 1

    def _wait_while_progressing(self, admitted: threading.Event) -> None:
        """A long queue is not an outage, so each successful transaction restarts the timeout."""
        timeout: float = POOL_TIMEOUT_SECONDS
        while not admitted.wait(timeout):
            timeout = self._succeeded_at + POOL_TIMEOUT_SECONDS - time.monotonic()
            if timeout <= 0:
                raise sa.exc.TimeoutError(
                    f"no transaction finished in {POOL_TIMEOUT_SECONDS} seconds, "
                    f"with CHAT_DATABASE_POOL_SIZE={self._max_size}"
                )

    def _admit_waiters(self) -> None:
        for admitted in islice(self._queue, self._size):
            admitted.set()

    def _grow_pool(self) -> None:
        with self._lock:
            self._size, self._shrink_at = self._max_size, time.monotonic() + SHRINK_AFTER_SECONDS
            self._admit_waiters()

    def _shrink_pool_if_idle(self) -> None:
        is_in_use = self._queue or self._reserved_count
        if not is_in_use and 0 < self._shrink_at < time.monotonic():
            self._size, self._shrink_at = 1, 0.0
            self._engine.dispose()
