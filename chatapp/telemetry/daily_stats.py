"""Statistics by UTC day. They identify nobody, so they outlive deleted conversations."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import sqlalchemy as sa

from chatapp.conversations.events import Usage
from chatapp.db import counters, schema
from chatapp.db.counters import CounterKey, CounterKind

# A counter's row stays locked until commit, so with one row all first questions would serialize.
CONVERSATION_COUNTER_SHARDS = 64

# The values are stored.
type StatName = Literal[
    "conversations", "needed_person", "helpful", "not_helpful", "first_words", "first_word_ms"
]


@dataclass(frozen=True)
class Stats:
    """The statistics of one day, or the sum of several. A ratio with no denominator is None."""

    counts: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)

    def __add__(self, other: Stats) -> Stats:
        return Stats(self.counts + other.counts, self.usage + other.usage)

    @property
    def unescalated_share(self) -> float | None:
        escalated_share = _divide(self.counts["needed_person"], self.counts["conversations"])
        return None if escalated_share is None else max(1 - escalated_share, 0)

    @property
    def mean_first_text_seconds(self) -> float | None:
        return _divide(self.counts["first_word_ms"] / 1000, self.counts["first_words"])


def get_stat_key(name: StatName, at: float) -> CounterKey:
    """Return the counter of `name` for the day of the timestamp `at`."""
    return CounterKey(CounterKind.DAILY, f"{datetime.fromtimestamp(at, UTC).date()} {name}")


def count_conversation(db: sa.Connection, created_at: float) -> None:
    key = get_stat_key("conversations", created_at)
    shard = random.randrange(CONVERSATION_COUNTER_SHARDS)
    counters.increment_counter(db, key._replace(name=f"{key.name}#{shard}"))


def load_daily_stats(db: sa.Connection, day_count: int) -> dict[date, Stats]:
    """Return the last `day_count` days, including today, oldest first."""
    first_day = datetime.now(UTC).date() - timedelta(days=day_count - 1)
    counts = _load_counters_by_day(db, CounterKind.DAILY, first_day)
    tokens = _load_counters_by_day(db, CounterKind.USAGE, first_day)
    days = (first_day + timedelta(days=offset) for offset in range(day_count))
    return {day: Stats(counts[day], Usage(**tokens[day])) for day in days}


def _load_counters_by_day(
    db: sa.Connection, kind: CounterKind, first_day: date
) -> defaultdict[date, Counter[str]]:
    """Sum the counters of `kind`, which are named like "2027-01-31 helpful"."""
    c = schema.counters.c
    query = sa.select(c.name, c.value).where(c.kind == kind, c.name >= str(first_day))
    days: defaultdict[date, Counter[str]] = defaultdict(Counter)
    for name, value in db.execute(query):
        day, stat_name = name.partition("#")[0].split(" ", 1)
        days[date.fromisoformat(day)][stat_name] += value
    return days


def _divide(numerator: float, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
