"""Limits on failed attempts, such as wrong guesses at an order number.

A pending attempt may still fail, so it counts against each limit, or parallel guesses would all
pass. An attempt that only pending ones block waits for them, or correct parallel attempts would be
rejected.
"""

import secrets
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from chatapp.db import counters
from chatapp.db.counters import CounterKey, CounterKind
from chatapp.db.database import Database, acquire_advisory_lock

WINDOW_SECONDS = 3600
WAIT_TIMEOUT_SECONDS = 10
PENDING_TTL_SECONDS = 120  # Releases the slots of a worker that was killed.


@contextmanager
def limit_failed_attempts(
    database: Database, limits: Mapping[str, int], error: Exception
) -> Iterator[None]:
    """Count a failure for each name in `limits` if the block raises. At a limit, raise `error`."""
    attempt_id = secrets.token_hex(8)
    slots = [f"{name} {attempt_id}" for name in limits]
    if not _try_reserve_slots(database, limits, slots):
        raise error
    has_failed = True
    try:
        yield
        has_failed = False
    finally:
        with database.write() as db:
            counters.delete_counters(db, CounterKind.PENDING_ATTEMPTS, *slots)
            if has_failed:
                expires_at = time.time() + WINDOW_SECONDS
                keys = [
                    CounterKey(CounterKind.FAILED_ATTEMPTS, name, expires_at) for name in limits
                ]
                counters.increment_counters(db, [(key, 1) for key in keys])


def _try_reserve_slots(database: Database, limits: Mapping[str, int], slots: list[str]) -> bool:
    deadline, delay = time.monotonic() + WAIT_TIMEOUT_SECONDS, 0.01
    while time.monotonic() < deadline:
        with database.write() as db:
            acquire_advisory_lock(db, "attempts")
            # In this order, an attempt that fails between the two reads is seen by at least one.
            pending_slots = counters.get_counters(db, CounterKind.PENDING_ATTEMPTS)
            failures = counters.get_counters(db, CounterKind.FAILED_ATTEMPTS, *limits)
            pending = Counter(slot.rpartition(" ")[0] for slot in pending_slots)
            remaining = {name: limit - failures.get(name, 0) for name, limit in limits.items()}
            if all(pending[name] < remaining[name] for name in limits):
                expires_at = time.time() + PENDING_TTL_SECONDS
                keys = [
                    CounterKey(CounterKind.PENDING_ATTEMPTS, slot, expires_at) for slot in slots
                ]
                counters.increment_counters(db, [(key, 1) for key in keys])
                return True
        if min(remaining.values()) <= 0:
            break
        time.sleep(delay)
        delay = min(2 * delay, 0.5)
    return False
