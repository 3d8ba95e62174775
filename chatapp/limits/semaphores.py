"""Concurrency limits within one worker, which reject a request instead of queueing it for long."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from chatapp.errors import RequestError

BUSY_RETRY_SECONDS = 10
LOCK_TIMEOUT_SECONDS = 10


def create_busy_error(code: str = "at_capacity") -> RequestError:
    """Return the error for a resource that other requests will soon release."""
    return RequestError(code, retry_after=BUSY_RETRY_SECONDS)


@contextmanager
def acquire_or_reject(lock: threading.Lock) -> Iterator[None]:
    """Hold `lock`. Raise `RequestError` if it is not free within `LOCK_TIMEOUT_SECONDS`."""
    if not lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
        raise create_busy_error()
    try:
        yield
    finally:
        lock.release()


class KeyedSemaphore:
    """Has `capacity` slots, of which one key may hold `capacity_per_key`."""

    def __init__(self, capacity: int, capacity_per_key: int) -> None:
        self._capacity, self._capacity_per_key = capacity, capacity_per_key
        self._holders: list[str] = []
        self._lock = threading.Lock()

    @contextmanager
    def reserve_slot(self, key: str) -> Iterator[None]:
        """Raise `RequestError` at once if no slot is free for `key`."""
        with self._lock:
            is_full = len(self._holders) >= self._capacity
            if is_full or self._holders.count(key) >= self._capacity_per_key:
                raise create_busy_error()
            self._holders.append(key)
        try:
            yield
        finally:
            with self._lock:
                self._holders.remove(key)
