"""Answers that need staff's attention: failed, rated unhelpful, or without a help article."""

from collections import defaultdict
from collections.abc import Collection
from typing import Literal, NamedTuple

import sqlalchemy as sa

from chatapp.conversations.answer import Answer
from chatapp.conversations.events import ERROR_REASONS
from chatapp.conversations.sources import is_unanswered
from chatapp.db.schema import flagged_answers

type FlagKind = Literal["failed", "unhelpful", "unanswered"]

c = flagged_answers.c


class FlaggedAnswer(NamedTuple):
    """One flag on one attempt at an answer."""

    conversation_id: str
    number: int
    attempt: int
    kind: FlagKind
    at: float
    question: str  # This and the next two are excerpts.
    answer: str
    comment: str
    is_handled: bool = False  # Staff have written a help answer for it, or dismissed it.

    @property
    def key(self) -> str:
        """Identifies it in a form or a link."""
        return f"{self.conversation_id}-{self.number}-{self.attempt}-{self.kind}"


def get_flags(answer: Answer) -> list[FlagKind]:
    """Only a rating still applies to a replaced attempt."""
    conditions: dict[FlagKind, bool] = {
        "failed": not answer.is_replaced and answer.finish_reason in ERROR_REASONS,
        "unhelpful": answer.rating is not None and not answer.rating.helpful,
        "unanswered": not answer.is_replaced and is_unanswered(answer),
    }
    return [kind for kind, applies in conditions.items() if applies]


def load_flagged_answers(
    db: sa.Connection, conversation_ids: Collection[str]
) -> defaultdict[str, list[FlaggedAnswer]]:
    by_conversation: defaultdict[str, list[FlaggedAnswer]] = defaultdict(list)
    for row in db.execute(flagged_answers.select().where(c.conversation_id.in_(conversation_ids))):
        by_conversation[row.conversation_id].append(FlaggedAnswer(*row))
    return by_conversation


def replace_flagged_answers(
    db: sa.Connection, removed: Collection[FlaggedAnswer], added: Collection[FlaggedAnswer]
) -> None:
    for flagged in removed:
        db.execute(flagged_answers.delete().where(_match_primary_key(flagged)))
    if added:
        db.execute(flagged_answers.insert(), [flagged._asdict() for flagged in added])


def list_unhandled(
    db: sa.Connection, kind: FlagKind, limit: int, offset: int = 0
) -> list[FlaggedAnswer]:
    """Return them newest first."""
    query = flagged_answers.select().where(c.kind == kind, c.is_handled == sa.false())
    rows = db.execute(query.order_by(c.at.desc()).limit(limit).offset(offset))
    return [FlaggedAnswer(*row) for row in rows]


def find_flagged_answer(db: sa.Connection, key: str) -> FlaggedAnswer | None:
    id = key.partition("-")[0]
    candidates = load_flagged_answers(db, [id])[id]
    return next((flagged for flagged in candidates if flagged.key == key), None)


def mark_handled(db: sa.Connection, flagged: FlaggedAnswer) -> None:
    """An unanswered question is handled together with all identical ones."""
    condition = sa.and_(c.kind == flagged.kind, c.is_handled == sa.false())
    if flagged.kind == "unanswered":
        condition &= c.question == flagged.question
    else:
        condition &= _match_primary_key(flagged)
    db.execute(flagged_answers.update().where(condition).values(is_handled=True))


def _match_primary_key(flagged: FlaggedAnswer) -> sa.ColumnElement[bool]:
    columns = flagged_answers.primary_key
    return sa.and_(*(column == getattr(flagged, column.name) for column in columns))
