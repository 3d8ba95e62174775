"""The full-text index of conversations: FTS5 on SQLite, and a GIN index on PostgreSQL.

Each conversation has one entry. The high bits of its position are the second of its last activity,
so the index returns the newest matches first, and a range of dates, without sorting all matches.
"""

from collections.abc import Collection, Sequence
from itertools import batched
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY

from chatapp.concurrency import iterate_cooperatively, yield_control
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.queries import UPDATE_BY_ID
from chatapp.conversations.text import normalize_email
from chatapp.db.database import acquire_advisory_lock
from chatapp.db.schema import conversations, messages, search

POSITIONS_PER_SECOND = 2**20
MAX_POSITION = 2**63 - 1
SAMPLE_SIZE_PER_RESULT = 40  # Terms count as common if one entry in this many matches.
SCAN_BATCH_SIZE = 50

c, s = conversations.c, search.c

_FTS5 = sa.table("chat_search_index", sa.column("rowid"), sa.column("terms"))
_IS_UNINDEXED = sa.text("indexed_version < version")  # Spelled as in its partial index.
_LAST_POSITION = sa.select(sa.func.max(s.position)).where(
    s.position >= sa.bindparam("start"), s.position < sa.bindparam("end")
)


class IndexEntry(NamedTuple):
    terms: set[str]
    email: str | None = None  # The address that the inbox displays.


def list_unindexed(db: sa.Connection, limit: int, *, include_running: bool) -> list[Conversation]:
    """Return conversations that changed after they were indexed, most recently updated first."""
    query = conversations.select().where(_IS_UNINDEXED).order_by(c.updated_at.desc()).limit(limit)
    if not include_running:
        query = query.where(c.lease.is_(None))
    return [Conversation(*row) for row in db.execute(query)]


def scan_unindexed(db: sa.Connection, email: str) -> set[str]:
    """Return the ids of the unindexed and running conversations that have `email` as a substring.

    `email` must be normalized. The stored bodies are not decoded, which would take far longer.
    """
    # A running answer is stored without raising the version.
    queries = (sa.select(c.id).where(where) for where in (_IS_UNINDEXED, c.lease.is_not(None)))
    ids = {id for query in queries for id in db.scalars(query)}
    # Bytes on SQLite, whose driver would fail the whole query over one body that is not UTF-8.
    body = sa.cast(messages.c.body, sa.Text().with_variant(sa.LargeBinary(), "sqlite"))
    matches = set()
    for batch in batched(ids, SCAN_BATCH_SIZE, strict=False):
        query = sa.select(messages.c.conversation_id, body)
        rows = db.execute(query.where(messages.c.conversation_id.in_(batch))).all()
        for id, value in iterate_cooperatively(rows):
            text = value.decode(errors="replace") if isinstance(value, bytes) else value
            if email in normalize_email(text):
                matches.add(id)
        yield_control()
    return matches


def load_entries(db: sa.Connection, ids: Collection[str]) -> dict[str, IndexEntry]:
    query = sa.select(s.conversation_id, s.terms, s.email).where(s.conversation_id.in_(ids))
    # PostgreSQL quotes each term.
    return {
        id: IndexEntry(set(terms.replace("'", "").split()), email)
        for id, terms, email in db.execute(query)
    }


def lock_index(db: sa.Connection, ids: Collection[str]) -> dict[str, Conversation]:
    """Lock the index, and lock and return those of the conversations that are not locked already.

    Waiting for one could deadlock with a customer's request, which may lock two.
    """
    acquire_advisory_lock(db, "search")
    rows = db.execute(conversations.select().where(c.id.in_(ids)).with_for_update(skip_locked=True))
    return {row.id: Conversation(*row) for row in rows}


def store_entries(db: sa.Connection, entries: Sequence[tuple[Conversation, IndexEntry]]) -> None:
    """Store each entry as that of its conversation's `version`. Call `lock_index` first."""
    if not entries:
        return
    indexed = [conversation for conversation, _ in entries]
    db.execute(search.delete().where(s.conversation_id.in_([row.id for row in indexed])))
    rows, position = [], 0
    for conversation, entry in sorted(entries, key=lambda pair: pair[0].updated_at):
        start = _get_position(conversation.updated_at)
        if position < start:
            bounds = {"start": start, "end": start + POSITIONS_PER_SECOND}
            position = db.scalar(_LAST_POSITION, bounds) or start
        position += 1
        key = {"position": position, "conversation_id": conversation.id}
        rows.append(key | {"terms": " ".join(entry.terms), "email": entry.email})
    db.execute(search.insert(), rows)
    db.execute(UPDATE_BY_ID, [{"key": row.id, "indexed_version": row.version} for row in indexed])


def search_conversations(
    db: sa.Connection,
    terms: Collection[str],
    since: float | None = None,
    until: float | None = None,
    *,
    limit: int | None = None,
    offset: int = 0,
) -> Sequence[str]:
    """Return the ids of the conversations that have all `terms`, most recently updated first."""
    start = _get_position(since or 0)
    end = MAX_POSITION if until is None else _get_position(until)
    if db.dialect.name != "sqlite":
        return _search_gin_index(db, terms, s.position.between(start, end - 1), limit, offset)
    position = _FTS5.c.rowid
    query = sa.select(s.conversation_id).select_from(_FTS5.join(search, s.position == position))
    has_terms = sa.literal_column(_FTS5.name).match(" ".join(terms))
    query = query.where(has_terms, position >= start, position < end).order_by(position.desc())
    return db.scalars(query.limit(limit).offset(offset)).all()


def _search_gin_index(
    db: sa.Connection,
    terms: Collection[str],
    in_range: sa.ColumnElement[bool],
    limit: int | None,
    offset: int,
) -> Sequence[str]:
    """A GIN index is unordered, and the planner would scan every entry to find a rare term.

    So scan a sample of the newest entries first, which fills the page if the terms are common.
    Otherwise there are few matches, and it is fast to fetch and sort them all.
    """
    tsquery = sa.cast(" & ".join(terms), TSQUERY)

    def fetch_page(query: sa.Select[str, int]) -> Sequence[str]:
        return db.scalars(query.order_by(sa.desc("position")).limit(limit).offset(offset)).all()

    if limit:
        newest = search.select().where(in_range).order_by(s.position.desc())
        sample = newest.limit((offset + limit) * SAMPLE_SIZE_PER_RESULT).subquery().c
        query = sa.select(sample.conversation_id, sample.position)
        if len(ids := fetch_page(query.where(sample.terms.op("@@")(tsquery)))) == limit:
            return ids
    db.execute(sa.text("SET LOCAL enable_seqscan = off"))
    matches = sa.select(s.conversation_id, s.position).where(s.terms.op("@@")(tsquery), in_range)
    return fetch_page(matches.cte().prefix_with("MATERIALIZED").select())


def _get_position(at: float) -> int:
    return int(at) * POSITIONS_PER_SECOND
