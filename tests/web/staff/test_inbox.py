"""The inbox page: ordering, filters and pagination."""

import time

import pytest

from chatapp.desk.indexer import index_batch
from tests.support.app import on_both_databases
from tests.support.messages import build_updated_at
from tests.support.waiting import wait_until


@on_both_databases
def test_waiting_conversations_are_listed_first_and_counted(staff_harness):
    def seed_conversation(question, **columns):
        return staff_harness.seed_conversation(question, columns=columns)

    staff, now = staff_harness.staff, time.time()
    deadline = {"status_due_at": now + 600}
    offline = seed_conversation("By mail", status="waiting", waiting_since=now - 7300)
    short_wait = seed_conversation("Short", **deadline, status="waiting", waiting_since=now - 1)
    long_wait = seed_conversation("Long", **deadline, status="waiting", waiting_since=now - 245)
    assigned = seed_conversation(
        "Held", **deadline, status="assigned", staff_id="bo", staff_name="Bo"
    )
    newest = seed_conversation("Hello")
    staff_harness.create_customer()  # An empty conversation is not listed.

    assert staff.search_inbox() == [long_wait, short_wait, offline, assigned, newest]
    assert staff.search_inbox(only="waiting") == [long_wait, short_wait, offline]
    assert staff.search_inbox("short", only="waiting") == [short_wait]
    page = staff.get_page()
    assert "<title>(3) Inbox" in page and "Waiting 4 min" in page and "Waiting 2 h" in page


def test_question_is_escaped(staff_harness):
    staff_harness.seed_conversation("<script>alert(1)</script>")
    page = staff_harness.staff.get_page()
    assert "&lt;script&gt;alert" in page and "<script>alert" not in page


def test_list_returns_304_until_it_changes(staff_harness):
    http = staff_harness.staff.http
    headers = {"If-None-Match": http.get("/chat/staff/list").headers["ETag"]}
    assert http.get("/chat/staff/list", headers=headers).status_code == 304
    staff_harness.seed_conversation(
        "Hello", columns={"status": "waiting", "waiting_since": time.time()}
    )
    response = http.get("/chat/staff/list", headers=headers)
    assert "Hello" in response.text and response.headers["Chat-Waiting"] == "1"


@on_both_databases
def test_date_filter_covers_whole_days_in_requested_time_zone(staff_harness):
    times = "2026-03-01 23:30", "2026-03-02 00:00", "2026-03-02 23:59:59.9", "2026-03-03 00:00"
    ids = [staff_harness.seed_conversation("Boots", columns=build_updated_at(at)) for at in times]
    search_inbox = staff_harness.staff.search_inbox
    one_day = {"from": "2026-03-02", "to": "2026-03-02"}
    for text in "", "boots":
        assert search_inbox(text, **one_day, zone="../no such zone") == [ids[2], ids[1]]
        assert search_inbox(text, **one_day, zone="Europe/Berlin") == [ids[1], ids[0]]
        assert len(search_inbox(text, **{"from": "0001-01-01", "to": "9999-12-30"})) == 4


@pytest.mark.parametrize("query", [{"to": "soon"}, {"to": "9999-12-31"}, {"q": "x" * 400}])
def test_invalid_filter_returns_400(staff_harness, query):
    assert staff_harness.staff.http.get("/chat/staff/", query_string=query).status_code == 400


@on_both_databases
def test_pagination_lists_each_match_once_despite_equal_timestamps(staff_harness, monkeypatch):
    monkeypatch.setattr("chatapp.web.staff.inbox.PAGE_SIZE", 2)
    monkeypatch.setattr("chatapp.desk.indexer.BATCH_SIZE", 2)
    staff, columns = staff_harness.staff, build_updated_at("2026-03-02")
    ids = [staff_harness.seed_conversation("Boots", columns=columns) for _ in range(5)]
    wait_until(lambda: index_batch(staff_harness.database))
    assert 'href="?q=boots&amp;page=2"' in staff.get_page(q="boots")
    for text in "", "boots":
        listed_ids = [id for page in (1, 2, 3) for id in staff.search_inbox(text, page=page)]
        assert sorted(listed_ids) == sorted(ids)
