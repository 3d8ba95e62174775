"""Token usage and metrics, buffered in memory until the worker next flushes its runs."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec

from chatapp.conversations.events import Usage
from chatapp.db.counters import CounterKey, CounterKind
from chatapp.settings import Settings
from chatapp.telemetry.daily_stats import get_stat_key
from chatapp.telemetry.prices import count_budget_tokens, count_ip_budget_tokens

log = logging.getLogger("chatapp.web")

DAY_SECONDS = 86_400
FIRST_TEXT_BUCKETS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, math.inf)
REJECTION_LOG_INTERVAL_SECONDS = 10


def get_budget_keys(ip_hash: str) -> tuple[CounterKey, CounterKey]:
    """Return the counters of today's tokens in total and for `ip_hash`. They expire at 0:00 UTC."""
    now = datetime.now(UTC)
    midnight = (now.timestamp() // DAY_SECONDS + 1) * DAY_SECONDS
    total_key = CounterKey(CounterKind.BUDGET, f"{now.date()}", midnight)
    return total_key, total_key._replace(name=f"{total_key.name} {ip_hash}")


class MetricsBuffer:
    """It is truthy while it has counts to flush."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._counts: Counter[CounterKey] = Counter()
        self._lock = threading.Lock()
        self._rejection_totals: Counter[str] = Counter()
        self._rejection_logged_at: dict[str, float] = {}

    def __bool__(self) -> bool:
        return bool(self._counts)

    def increment(self, kind: CounterKind, name: str, amount: int = 1) -> None:
        self._add_counts({CounterKey(kind, name): amount})

    def record_first_text(self, seconds: float) -> None:
        """Record the latency from a question to its answer's first text."""
        milliseconds, now = round(seconds * 1000), time.time()
        bucket = next(bound for bound in FIRST_TEXT_BUCKETS if seconds <= bound)
        self._add_counts(
            {
                CounterKey(CounterKind.FIRST_TEXT, str(bucket)): 1,
                CounterKey(CounterKind.FIRST_TEXT, "milliseconds"): milliseconds,
                get_stat_key("first_words", now): 1,
                get_stat_key("first_word_ms", now): milliseconds,
            }
        )

    def record_usage(self, usage: Usage, ip_hash: str) -> None:
        """Count billed tokens, also against the daily budget and the share of `ip_hash`."""
        total_key, ip_key = get_budget_keys(ip_hash)
        total_tokens = count_budget_tokens(usage, self._settings)
        ip_tokens = count_ip_budget_tokens(usage, self._settings)
        self._add_counts({total_key: total_tokens, ip_key: ip_tokens})
        for token_type, tokens in msgspec.structs.asdict(usage).items():
            if tokens:
                self.increment(CounterKind.USAGE, f"{total_key.name} {token_type}", tokens)
            if tokens and token_type != "cache_write_1h":  # `cache_write` includes it.
                self.increment(CounterKind.TOKENS, token_type, tokens)

    def record_rejection(self, code: str) -> None:
        """Count a request that hit a limit, and log each `code` at most once per interval."""
        self.increment(CounterKind.REFUSALS, code)
        self._rejection_totals[code] += 1
        now = time.monotonic()
        if now >= self._rejection_logged_at.get(code, -math.inf) + REJECTION_LOG_INTERVAL_SECONDS:
            self._rejection_logged_at[code] = now
            log.warning("refused=%s total=%d", code, self._rejection_totals[code])

    @contextmanager
    def take_counts(self) -> Iterator[list[tuple[CounterKey, int]]]:
        """Empty the buffer and yield its counts. They are restored if the block raises."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        try:
            yield list(counts.items())
        except BaseException:
            self._add_counts(counts)
            raise

    def _add_counts(self, counts: Mapping[CounterKey, int]) -> None:
        with self._lock:
            self._counts.update(counts)
