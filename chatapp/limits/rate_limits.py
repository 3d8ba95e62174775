"""Rate limits that all workers share. A rejection rolls its transaction back, so it is free."""

import math
import time
from enum import StrEnum

import sqlalchemy as sa

from chatapp.conversations.participants import Principal
from chatapp.db import counters
from chatapp.db.counters import CounterKey, CounterKind
from chatapp.errors import RequestError
from chatapp.settings import Settings

MAX_MESSAGE_CHARS = 8_000


class HourlyLimit(StrEnum):
    """Each is counted for a subject: an owner, an IP hash or everyone. The values are stored."""

    MESSAGES = "messages"
    MESSAGES_TO_STAFF = "to staff"
    CONVERSATIONS = "new"
    PHOTOS = "photos"
    RATINGS = "ratings"
    ESCALATIONS = "person"
    TICKETS = "tickets"


def check_message_length(text: str) -> None:
    if len(text) > MAX_MESSAGE_CHARS:
        raise RequestError("too_long", MAX_MESSAGE_CHARS)


def enforce_principal_limits(
    db: sa.Connection, settings: Settings, kind: HourlyLimit, principal: Principal
) -> None:
    """Count one request against CHAT_VISITOR_LIMIT and CHAT_ADDRESS_LIMIT."""
    enforce_hourly_limit(db, kind, principal.owner, settings.visitor_limit)
    enforce_hourly_limit(db, kind, principal.metadata.ip_hash, settings.address_limit)


def enforce_hourly_limit(db: sa.Connection, kind: HourlyLimit, subject: str, limit: int) -> None:
    """Count one request. Raise `RequestError` if that exceeds `limit`."""
    if retry_after := increment_hourly_count(db, kind, subject, limit):
        raise RequestError("rate_limited", retry_after=retry_after)


def increment_hourly_count(db: sa.Connection, kind: HourlyLimit, subject: str, limit: int) -> float:
    """Count one request. Return 0, or above a nonzero `limit`, the seconds until the reset."""
    if not limit:
        return 0
    count, reset_at = counters.increment_counter(db, _get_key(kind, subject))
    return max(reset_at - time.time(), 1) if count > limit else 0


def get_hourly_count(db: sa.Connection, kind: HourlyLimit, subject: str) -> int:
    return counters.get_counter(db, _get_key(kind, subject))


def get_concurrent_answer_limits(settings: Settings) -> tuple[float, float]:
    """Return the limits per owner and per IP address, which scale with the hourly limits."""
    return (
        max(settings.visitor_limit // 6, 10) if settings.visitor_limit else math.inf,
        max(settings.address_limit // 6, 50) if settings.address_limit else math.inf,
    )


def _get_key(kind: HourlyLimit, subject: str) -> CounterKey:
    return CounterKey(CounterKind.HOURLY, f"{kind} {subject}", time.time() + 3600)
