"""The full-text index of conversations, and searching it."""

import pytest
import sqlalchemy as sa

from chatapp.conversations import queries
from chatapp.db import schema
from chatapp.desk import search, search_terms
from chatapp.desk.indexer import index_batch
from tests.support.app import on_both_databases
from tests.support.messages import (
    build_escalation_message,
    build_exchange,
    build_staff_reply,
    build_tool_call,
)
from tests.support.waiting import wait_until


def query_index(harness, text):
    """Return the matching IDs. Unlike the inbox page, this does not update the index first."""
    with harness.database.read() as db:
        return search.search_conversations(db, search_terms.get_query_terms(text))


@on_both_databases
def test_search_matches_words_emails_and_order_numbers(staff_harness):
    seed_conversation = staff_harness.seed_conversation
    tent = seed_conversation("My TENTS arrived damaged", answer="Sorry. I have refunded you.")
    german = seed_conversation("Rückgabe der Schuhe? Ich bin Anna@Example.de.")
    japanese = seed_conversation("返品したいです。メールはken@example.jpです")
    lookup_events = build_tool_call("lookup_order", {}, {"orders": [{"n": "#A-1042"}]})
    order = seed_conversation("Where is it?", *lookup_events)
    account = seed_conversation("Hi", email="joanna@example.de", owner="customer:c77")
    staff_harness.store_messages(account, build_staff_reply(3, "A voucher is coming"))
    staff_harness.store_messages(order, build_escalation_message(3, "o@x.example", "urgent"))
    for query, expected in {
        "tent damage": [tent],
        "refund": [tent],
        "tent schuhe": [],
        "ruckgabe": [german],
        "anna@example.de": [german],
        "schuhe <anna@example.de>": [german],
        "anna@example.com": [],
        "返品": [japanese],
        "ken@example.jp": [japanese],
        "1042": [order],
        "#a-1042": [order],
        "104": [],
        "urgent o@x.example": [order],
        "joanna": [account],
        "c77": [account],
        "voucher": [account],
        "waiting": [],
        '"tent" * ( : & \\ \x00': [tent],
        "%": [],
    }.items():
        assert staff_harness.staff.search_inbox(query) == expected, query


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("dresses", "dress"),
        ("shoes", "shoe"),
        ("boxes", "box"),
        ("Größe", "GROSSE"),
        ("１２", "12"),
    ],
)
def test_word_forms_normalize_to_same_term(text, query):
    assert search_terms.get_query_terms(query) == search_terms.get_text_terms(text)


@on_both_databases
def test_index_is_updated_when_conversation_changes(staff_harness):
    search_inbox = staff_harness.staff.search_inbox
    failed_id = staff_harness.seed_conversation("Boots", finish_reason="failed")
    rated_id = staff_harness.seed_conversation("Boots too")
    staff_harness.store_rating(rated_id, False, "Too vague")
    assert search_inbox(only="failed") == [failed_id]
    assert search_inbox("vague", only="unhelpful") == [rated_id]
    assert search_inbox(only=["failed", "unhelpful"]) == []

    staff_harness.store_rating(rated_id, True)
    failed_attempt = staff_harness.load_messages(failed_id)[-1]
    failed_attempt.is_replaced = True
    _, second_attempt = build_exchange(1, "", attempt=2)
    staff_harness.store_messages(failed_id, failed_attempt, second_attempt)
    assert search_inbox(only="failed") == search_inbox(only="unhelpful") == []

    staff_harness.store_messages(failed_id, *build_exchange(9, "And laces?"))
    assert search_inbox("boots laces") == [failed_id]
    assert search_inbox("boots") == [failed_id, rated_id]


def test_background_indexing_skips_corrupt_conversation(staff_harness):
    corrupt_id, intact_id = (staff_harness.seed_conversation("Boots") for _ in range(2))
    with staff_harness.database.write() as db:
        update = schema.messages.update().where(schema.messages.c.conversation_id == corrupt_id)
        db.execute(update.values(body="{"))
    staff_harness.runtime.worker.start()
    assert wait_until(lambda: query_index(staff_harness, "boots")) == [intact_id]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_indexing_skips_locked_conversation(staff_harness, database_url):
    locked_id, unlocked_id = (staff_harness.seed_conversation("Boots") for _ in range(2))
    with staff_harness.database.write() as db:
        queries.find_conversation(db, locked_id, lock=True)
        assert not index_batch(staff_harness.database)
        assert query_index(staff_harness, "boots") == [unlocked_id]
    assert sorted(staff_harness.staff.search_inbox("boots")) == sorted([locked_id, unlocked_id])


@on_both_databases
def test_conversation_with_50000_distinct_terms_is_indexed(staff_harness):
    text = " ".join(f"{number} {number}@x.example" for number in range(25_000))
    conversation_id = staff_harness.seed_conversation(text)
    assert staff_harness.staff.search_inbox("0@x.example") == [conversation_id]


def test_vacuum_removes_deleted_terms_from_fts_segments(staff_harness):
    kept_id, deleted_id = map(staff_harness.seed_conversation, ["Boots", "Zebra"])
    assert staff_harness.staff.search_inbox("zebra") == [deleted_id]
    staff_harness.run_cli("conversations", "delete", deleted_id)
    staff_harness.run_cli("vacuum")
    with staff_harness.database.read() as db:
        segments = b"".join(db.scalars(sa.text("SELECT block FROM chat_search_index_data")))
    [kept_term], [deleted_term] = (
        search_terms.get_query_terms("boots"),
        search_terms.get_query_terms("zebra"),
    )
    # FTS5 compresses shared prefixes, so compare suffixes.
    assert kept_term[3:].encode() in segments and deleted_term[3:].encode() not in segments
    assert staff_harness.staff.search_inbox("boots") == [kept_id]
