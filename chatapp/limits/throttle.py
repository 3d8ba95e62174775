"""Fair scheduling of CPU-heavy work for requests.

All of a worker's streams stall while one greenlet computes. So heavy blocks run one at a time, with
a sleep after each, and the IP addresses that are waiting alternate.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

HEAVY_MARKDOWN_CHARS = 1_000  # About a millisecond of rendering.
HEAVY_BYTES = 50_000  # About a millisecond of encoding or compression.
BUCKET_COUNT = 256
PENALTY_SECONDS = 1


class CpuThrottle:
    """Throttled blocks may be nested, and must not wait for I/O."""

    def __init__(self) -> None:
        self._cpu_lock = threading.RLock()
        self._bucket_locks = [threading.RLock() for _ in range(BUCKET_COUNT)]
        self._penalized_until = [0.0] * BUCKET_COUNT

    def wait_if_penalized(self, ip: str) -> None:
        """Before work of unknown size, queue behind any recent heavy work for `ip`."""
        bucket = hash(ip) % BUCKET_COUNT
        if time.monotonic() < self._penalized_until[bucket]:
            with self._bucket_locks[bucket]:
                time.sleep(0.001)

    def penalize(self, ip: str) -> None:
        """Sleep after work that turned out to be heavy."""
        with self.throttle(ip):
            pass

    @contextmanager
    def throttle(self, ip: str, is_heavy: bool = True) -> Iterator[None]:
        """Serialize the block and sleep after it, if `is_heavy`."""
        if not is_heavy:
            yield
            return
        bucket = hash(ip) % BUCKET_COUNT
        self._penalized_until[bucket] = time.monotonic() + PENALTY_SECONDS
        with self._bucket_locks[bucket], self._cpu_lock:
            started_at = time.thread_time()
            yield
            time.sleep(0.001 + min(time.thread_time() - started_at, 0.2) / 2)
