"""Updates the search index and the flagged answers, outside of customers' requests.

Only the messages that changed between a conversation's `indexed_version` and `version` are read.
"""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa

from chatapp.concurrency import iterate_cooperatively
from chatapp.conversations import message_log
from chatapp.conversations.answer import Answer
from chatapp.conversations.conversation import Conversation
from chatapp.conversations.messages import Message, Question
from chatapp.conversations.participants import get_customer_id
from chatapp.conversations.text import truncate_line
from chatapp.db.database import Database
from chatapp.db.jobs import try_acquire_lock
from chatapp.desk import flagged_answers, search, search_terms
from chatapp.desk.flagged_answers import FlaggedAnswer
from chatapp.desk.search import IndexEntry

INDEX_INTERVAL_SECONDS = 2
BATCH_SIZE = 25
EXCERPT_CHARS = 300
# A tsvector holds a megabyte. The difference is kept for email terms.
MAX_WORD_TERMS, MAX_TERMS = 15_000, 30_000
# The inbox's filters are also terms. None of them is a possible hash.
FILTER_TERMS = ("waiting", "unhelpful", "failed")


class _IndexUpdate(NamedTuple):
    conversation: Conversation
    entry: IndexEntry
    removed_flags: set[FlaggedAnswer]
    added_flags: set[FlaggedAnswer]


def index_in_background(database: Database) -> None:
    """Index for one interval at a third of a core, unless another worker is doing so."""
    with database.read() as db:
        if not search.list_unindexed(db, 1, include_running=False):
            return
    with database.write() as db:
        if not try_acquire_lock(db, "indexer", INDEX_INTERVAL_SECONDS):
            return
    deadline = time.monotonic() + INDEX_INTERVAL_SECONDS
    while (started_at := time.monotonic()) < deadline:
        if index_batch(database, include_running=False):
            return
        time.sleep(2 * (time.monotonic() - started_at))


def index_batch(database: Database, *, include_running: bool = True) -> bool:
    """Index up to `BATCH_SIZE` conversations, newest first. Return whether none remain."""
    with database.read() as db:
        unindexed = search.list_unindexed(db, BATCH_SIZE + 1, include_running=include_running)
        if not (batch := unindexed[:BATCH_SIZE]):
            return True
        ids = [conversation.id for conversation in batch]
        entries = search.load_entries(db, ids)
        flags = flagged_answers.load_flagged_answers(db, ids)
        changes = {conversation.id: _load_changes(db, conversation) for conversation in batch}
    updates = [
        _build_update(row, changes[row.id], entries.get(row.id, IndexEntry(set())), flags[row.id])
        for row in iterate_cooperatively(batch)
    ]
    with database.write() as db:
        locked = search.lock_index(db, ids)
        updates = [update for update in updates if _is_applicable(update, locked)]
        search.store_entries(db, [(update.conversation, update.entry) for update in updates])
        removed = [flag for update in updates for flag in update.removed_flags]
        added = [flag for update in updates for flag in update.added_flags]
        flagged_answers.replace_flagged_answers(db, removed, added)
    return len(locked) == len(unindexed)


def _load_changes(db: sa.Connection, conversation: Conversation) -> list[Message]:
    """Return the changed messages, and the question of each changed answer."""
    changes = message_log.load_changes(db, conversation, conversation.indexed_version)
    question_numbers = {message.number - 1 for message in changes if isinstance(message, Answer)}
    for number in question_numbers - {message.number for message in changes}:
        changes += message_log.load_messages(db, conversation.id, number, number)
    return changes


def _build_update(
    conversation: Conversation,
    changes: list[Message],
    entry: IndexEntry,
    old_flags: list[FlaggedAnswer],
) -> _IndexUpdate:
    terms, email = entry.terms - set(FILTER_TERMS), entry.email
    terms |= search_terms.get_text_terms(get_customer_id(conversation.owner))
    for message in iterate_cooperatively(changes):
        if not email and (emails := search_terms.extract_emails(message)):
            email = truncate_line(emails[0], EXCERPT_CHARS)
        terms.update(islice(search_terms.get_email_terms(message), max(0, MAX_TERMS - len(terms))))
        # A running answer may end in half a word. It is indexed again when it finishes.
        if not (isinstance(message, Answer) and message.is_running):
            new_terms = search_terms.get_message_terms(message) - terms
            terms.update(islice(new_terms, max(0, MAX_WORD_TERMS - len(terms))))

    answers = [message for message in changes if isinstance(message, Answer)]
    attempts = {(answer.number, answer.started.attempt) for answer in answers}
    stale_flags = {flag for flag in old_flags if (flag.number, flag.attempt) in attempts}
    handled_keys = {flag.key for flag in stale_flags if flag.is_handled}
    new_flags = {
        flag._replace(is_handled=flag.key in handled_keys)
        for flag in _build_flags(conversation.id, changes)
    }
    terms |= {flag.kind for flag in (set(old_flags) - stale_flags) | new_flags} & set(FILTER_TERMS)
    if conversation.status == "waiting":
        terms.add("waiting")
    entry = IndexEntry(terms, email)
    return _IndexUpdate(conversation, entry, stale_flags - new_flags, new_flags - stale_flags)


def _build_flags(conversation_id: str, messages: list[Message]) -> Iterator[FlaggedAnswer]:
    questions = {item.number: item.text for item in messages if isinstance(item, Question)}
    for answer in (message for message in messages if isinstance(message, Answer)):
        for kind in flagged_answers.get_flags(answer):
            yield FlaggedAnswer(
                conversation_id,
                answer.number,
                answer.started.attempt,
                kind,
                answer.at,
                question=truncate_line(questions.get(answer.number - 1, ""), EXCERPT_CHARS),
                answer=truncate_line(" ".join(step.text for step in answer.steps), EXCERPT_CHARS),
                comment=truncate_line(
                    answer.rating.comment if answer.rating else "", EXCERPT_CHARS
                ),
            )


def _is_applicable(update: _IndexUpdate, locked: dict[str, Conversation]) -> bool:
    """Return False if the conversation was deleted, or indexed by another worker, meanwhile."""
    before = update.conversation
    if not (now := locked.get(before.id)):
        return False
    return (now.created_at, now.indexed_version) == (before.created_at, before.indexed_version)
