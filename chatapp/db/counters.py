"""Counters that all workers share: rate limits, token usage and metrics."""

import time
from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from chatapp.db.database import build_insert, build_upsert
from chatapp.db.schema import counters

NO_EXPIRY = 1e18


class CounterKind(StrEnum):
    """The values are stored, and form metric names. Each comment gives the counters' names."""

    # Limits.
    HOURLY = "hourly"  # The `HourlyLimit` and its subject.
    BUDGET = "budget"  # The date, followed by the IP hash for one address's share.
    PHOTO_BYTES = "photo_bytes"  # The IP hash.
    FAILED_ATTEMPTS = "tries"  # The limit's name and its subject.
    PENDING_ATTEMPTS = "running tries"  # The same, followed by the attempt's id.
    # Daily statistics.
    DAILY = "daily"  # The date and the statistic.
    USAGE = "usage"  # The date and the token type.
    # Metrics, named by their label values.
    ANSWERS = "answers"
    REFUSALS = "refusals"
    TOKENS = "tokens"
    TOOL_CALLS = "tool_calls"
    FIRST_TEXT = "first_text"
    STREAMS = "streams"  # The worker's id.


class CounterKey(NamedTuple):
    kind: CounterKind
    name: str = ""
    expires_at: float = NO_EXPIRY  # Applied when the counter is new or has expired.


c = counters.c

_IS_LIVE = c.expires_at > sa.bindparam("now")
_BY_KIND = (
    sa.select(c.name, c.value).where(c.kind == sa.bindparam("kind"), _IS_LIVE).order_by(c.name)
)
_BY_NAMES = _BY_KIND.where(c.name.in_(sa.bindparam("names", expanding=True)))


def increment_counter(db: sa.Connection, key: CounterKey, amount: int = 1) -> tuple[int, float]:
    """Add `amount`, and return the new value and its expiry time."""
    statement = _build_increment(db.dialect.name, returning=True)
    row = db.execute(statement, _build_row(key, amount)).one()
    return row.value, row.expires_at


def increment_counters(db: sa.Connection, amounts: Iterable[tuple[CounterKey, int]]) -> None:
    # Sorted, so that workers lock the rows in one order and cannot deadlock.
    if rows := [_build_row(key, amount) for key, amount in sorted(amounts)]:
        db.execute(_build_increment(db.dialect.name, returning=False), rows)


def set_counter(db: sa.Connection, key: CounterKey, value: int) -> None:
    """Set both the value and the expiry time."""
    upsert = build_upsert(db.dialect.name, counters, "value", "expires_at")
    db.execute(upsert, key._asdict() | {"value": value})


def get_counters(db: sa.Connection, kind: CounterKind, *names: str) -> dict[str, int]:
    """Return the unexpired counters of `kind` by name: those in `names`, or else all."""
    parameters = {"kind": kind, "names": names, "now": time.time()}
    return dict(db.execute(_BY_NAMES if names else _BY_KIND, parameters).all())


def get_counter(db: sa.Connection, key: CounterKey) -> int:
    return get_counters(db, key.kind, key.name).get(key.name, 0)


def delete_counters(db: sa.Connection, kind: CounterKind, *names: str) -> None:
    db.execute(counters.delete().where(c.kind == kind, c.name.in_(names)))


def delete_expired_counters(db: sa.Connection) -> None:
    """Skip locked rows, because waiting for one could deadlock with a request."""
    expired = sa.select(c.kind, c.name).where(c.expires_at < time.time())
    unlocked = expired.with_for_update(skip_locked=True)
    db.execute(counters.delete().where(sa.tuple_(c.kind, c.name).in_(unlocked)))


def _build_row(key: CounterKey, amount: int) -> dict[str, object]:
    return key._asdict() | {"value": amount, "now": time.time()}


@cache
def _build_increment(dialect: str, *, returning: bool) -> sa.Executable:
    insert = build_insert(dialect, counters)
    upsert = insert.on_conflict_do_update(
        index_elements=[c.kind, c.name],
        set_={
            "value": sa.case((_IS_LIVE, c.value), else_=0) + insert.excluded.value,
            "expires_at": sa.case((_IS_LIVE, c.expires_at), else_=insert.excluded.expires_at),
        },
    )
    return upsert.returning(c.value, c.expires_at) if returning else upsert
