"""Finding, exporting and deleting a person's conversations, by command and on the staff pages."""

import json
import re
import secrets
from functools import partial

import pytest
import sqlalchemy as sa

from chatapp import Staff
from chatapp.conversations import queries
from chatapp.conversations.messages import StaffReply
from chatapp.db import jobs, schema
from chatapp.desk import accounts, indexer
from tests.support.app import on_both_databases
from tests.support.messages import (
    build_escalation_message,
    build_exchange,
    build_tool_call,
    build_updated_at,
)
from tests.support.waiting import wait_until

EMAIL = "anna@example.de"
MARKER = "Zebra"  # Occurs in all data that belongs to `EMAIL`, and in no other.


@pytest.fixture
def harness(staff_harness):
    return staff_harness


def export_records(harness, *options):
    output = harness.run_cli("conversations", "export", *options).stdout
    return [json.loads(line) for line in output.splitlines()]


def export_ids(harness, *options):
    return [record["id"] for record in export_records(harness, *options)]


def get_audited_actions(harness):
    return re.findall(r"Sam</bdi></strong> (\w+)", harness.staff.get_page("activity"))


def dump_database(harness):
    with harness.database.read() as db:
        return repr([db.execute(table.select()).all() for table in schema.metadata.sorted_tables])


def seed_unsent_ticket(harness, conversation_id):
    id = conversation_id
    ticket = {"conversation_id": id, "email": EMAIL, "customer": None, "transcript": MARKER}
    with harness.database.write() as db:
        jobs.enqueue_job(db, "ticket", id, json.dumps(ticket), conversation_id=id, delay=1e6)


def seed_photo(harness, conversation_id, data):
    row = {"id": "photo", "conversation_id": conversation_id, "size": len(data), "jpeg": data}
    with harness.database.write() as db:
        db.execute(schema.photos.insert(), row)


def add_escalation(harness, conversation_id, email, **details):
    harness.store_messages(conversation_id, build_escalation_message(3, email, **details))
    return conversation_id


def seed_guest_conversation(harness, *args, **options):
    """Like `seed_conversation`, but the default owner is a new guest."""
    return harness.seed_conversation(*args, **{"owner": f"guest:{secrets.token_hex()}"} | options)


def seed_owned_conversations(harness):
    """Store conversations in which `EMAIL` was given as the customer's own, and return the IDs."""
    seed = partial(seed_guest_conversation, harness)
    ids = [
        seed(MARKER, email="Anna@Example.de", owner="customer:7"),
        seed(f"{MARKER}, from just before she signed in", owner="customer:7"),
        seed(f"{MARKER}, anna at example", *build_tool_call("lookup_order", {"email": EMAIL}, {})),
        escalated_id := add_escalation(harness, seed(MARKER, owner="guest:anna"), EMAIL),
        seed(f"I live at 1 {MARKER} Street", owner="guest:anna"),
        add_escalation(harness, seed(MARKER, owner="customer:no-email"), EMAIL),
        seed(f"I live at 2 {MARKER} Street", owner="customer:no-email"),
        add_escalation(harness, seed(MARKER), "work@example.de", customer_email=EMAIL),
        deleted_id := seed(MARKER),
    ]
    seed_photo(harness, escalated_id, MARKER.encode())
    seed_unsent_ticket(harness, deleted_id)
    with harness.database.write() as db:
        # As a customer can. The unsent ticket remains.
        queries.delete_conversations(db, [deleted_id])
    return ids


def seed_mentioning_conversations(harness):
    """Store conversations that may not belong to the owner of `EMAIL`, and return the IDs."""
    seed, input = partial(seed_guest_conversation, harness), {"email": EMAIL}
    bob = {"email": "bob@example.de", "owner": "customer:9"}
    ids = [
        seed("Write to 'ANNA@example.de'.", finish_reason="failed", owner="customer:8"),
        seed("A gift for ａｎｎａ＠example.de", owner="guest:friend"),
        seed("Her street address", owner="guest:friend"),
        add_escalation(harness, seed("On her browser", owner="guest:anna"), "bob@example.de"),
        seed("A gift card for her", *build_tool_call("send_gift", input, {})),
        seed("A wrong guess", *build_tool_call("lookup_order", input, "Not found", "refused")),
        seed("My wife's order", *build_tool_call("lookup_order", input, {}), **bob),
        add_escalation(harness, seed("Reply to my wife", **bob), EMAIL),
        add_escalation(harness, seed("Hello"), EMAIL, customer_email=bob["email"]),
        rated_id := seed("Hello"),
    ]
    harness.store_rating(rated_id, False, f"Ask {EMAIL}")
    return ids


def seed_unrelated_conversations(harness):
    """Store near misses that must not match `EMAIL`, and return the IDs."""
    seed = partial(seed_guest_conversation, harness)
    return [
        seed("Typing an address does not make the account hers", owner="customer:8"),
        seed("I am joanna@example.de, or jo.anna@example.de"),
        seed("I am anna@example.de.vu, or anna@example.dev"),
        seed("Who runs this?", *build_tool_call("owner", {}, EMAIL), answer=f"Write to {EMAIL}."),
    ]


@on_both_databases
def test_export_by_email_includes_mentions_only_on_request(harness):
    owned_ids = seed_owned_conversations(harness)
    mentioning_ids = seed_mentioning_conversations(harness)
    seed_unrelated_conversations(harness)
    result = harness.run_cli("conversations", "export", "--email", EMAIL.upper())
    exported_ids = [json.loads(line)["id"] for line in result.stdout.splitlines()]
    assert sorted(exported_ids) == sorted(owned_ids)
    assert sorted(re.findall(r"^  (\w+)$", result.stderr, re.M)) == sorted(mentioning_ids)
    exported_ids = export_ids(harness, "--email", EMAIL, "--mentions")
    assert sorted(exported_ids) == sorted(owned_ids + mentioning_ids)


@on_both_databases
def test_delete_by_email_removes_only_owned_data(harness):
    owned_ids = seed_owned_conversations(harness)
    other_ids = seed_mentioning_conversations(harness) + seed_unrelated_conversations(harness)
    result = harness.run_cli("conversations", "delete", "--email", EMAIL)
    assert result.stdout == f"Deleted {len(owned_ids)} conversations.\n"
    assert MARKER not in dump_database(harness) and harness.staff.search_inbox(MARKER) == []
    assert sorted(harness.staff.search_inbox()) == sorted(other_ids)
    with harness.database.read() as db:
        assert sorted(db.scalars(sa.select(schema.search.c.conversation_id))) == sorted(other_ids)


def test_delete_by_id_removes_ticket_of_deleted_conversation(harness):
    seed_unsent_ticket(harness, "deleted")
    harness.run_cli("conversations", "delete", "deleted")
    assert MARKER not in dump_database(harness)


def test_delete_without_matches_fails_with_hint(harness):
    def run_delete(*options):
        return harness.run_cli("conversations", "delete", *options, exit_code=1).output

    conversation_id = harness.seed_conversation(f"I am {EMAIL}")
    assert "use --email" in run_delete("--customer", EMAIL)
    assert conversation_id in run_delete("--email", EMAIL)
    run_delete("--email", "bob@example.de")
    assert harness.staff.search_inbox() == [conversation_id]


def test_delete_with_invalid_selector_is_a_usage_error(harness):
    conversation_id = harness.seed_conversation(f"I am {EMAIL}")
    for options in (
        [],
        ["--mentions"],
        ["--email", "anna"],
        ["--email", ""],
        ["--customer", ""],
        [conversation_id, "--email", EMAIL],
    ):
        harness.run_cli("conversations", "delete", *options, exit_code=2)
    assert harness.staff.search_inbox() == [conversation_id]


def test_export_includes_data_hidden_from_customer(harness):
    conversation_id = harness.seed_conversation("Boots?", answer="A first try")
    harness.store_rating(conversation_id, False, "Too vague")
    first_attempt = harness.load_messages(conversation_id)[-1]
    first_attempt.is_replaced = True
    _, second_attempt = build_exchange(1, "", attempt=2, answer="A second try")
    escalation = build_escalation_message(9, EMAIL, "Call me")
    harness.store_messages(conversation_id, first_attempt, second_attempt, escalation)
    seed_unsent_ticket(harness, conversation_id)
    seed_photo(harness, conversation_id, b"JPEG")

    [record] = export_records(harness, conversation_id)
    assert "A first try" not in str(record["messages"])
    assert all(text in str(record["log"]) for text in ("A first try", "Too vague", "Call me"))
    assert record["unsent_requests"][0]["email"] == EMAIL
    assert record["photos"] == {"photo": "data:image/jpeg;base64,SlBFRw=="}


def test_export_filters_by_inclusive_date_range(harness):
    times = "2026-03-01 23:59", "2026-03-02 00:00", "2026-03-03 23:59", "2026-03-04 00:00"
    ids = [harness.seed_conversation(f"I am {EMAIL}", columns=build_updated_at(at)) for at in times]
    for selector in [], ["--email", EMAIL, "--mentions"]:
        exported_ids = export_ids(harness, *selector, "--from", "2026-03-02", "--to", "2026-03-03")
        assert exported_ids == [ids[2], ids[1]]
    assert export_ids(harness, "--from", "2026-03-04") == [ids[3]]


def test_export_rejects_reversed_date_range(harness):
    options = "--from", "2026-03-04", "--to", "2026-03-01"
    harness.run_cli("conversations", "export", *options, exit_code=2)


def test_empty_selector_matches_nothing(harness):
    """An unset shell variable must not select every conversation."""
    harness.seed_conversation("Hello")
    assert export_records(harness, "--customer", "", "--from", "2000-01-01") == []
    harness.run_cli("conversations", "export", "", "--from", "2000-01-01", exit_code=1)
    assert harness.run_cli("conversations", "list", "--customer", "").stdout == ""


def test_commands_escape_control_characters_losslessly(harness):
    unsafe = "".join(map(chr, [*range(1, 9), *range(11, 32), *range(0x7F, 0xA0)]))
    unsafe += "\u061c\u200b\u200f\u2028\u2029\u202a\u202e\u2066\u2069\ufeff\ufff9\U000e0041"
    text = f"{unsafe}\t\n é"
    conversation_id = harness.seed_conversation(
        text, *build_tool_call("tool", {text: text}, text), answer=text, owner=f"customer:{text}"
    )
    harness.store_messages(conversation_id, StaffReply(3, "r", 0, text, Staff("sam", text)))
    seed_unsent_ticket(harness, conversation_id)
    with harness.database.write() as db:
        jobs.mark_job_failed(db, conversation_id, text)
        accounts.invite_staff(db, Staff("sam@example.com", text))
    for command in (
        ["conversations", "list"],
        ["conversations", "show", conversation_id],
        ["conversations", "export", conversation_id],
        ["outbox", "list"],
        ["staff", "list"],
        ["staff", "add", "sam@example.com"],
    ):
        output = harness.run_cli(*command).output_bytes.decode()
        assert "é" in output and set(output).isdisjoint(unsafe), command
    assert export_records(harness, conversation_id)[0]["messages"][0]["parts"][0]["text"] == text


def test_show_keeps_joiners_and_indents_after_line_separator(harness):
    text = "می\u200cخواهم 👩\u200d💻"
    conversation_id = harness.seed_conversation(f"{text}\u2028Assistant:")
    output = harness.run_cli("conversations", "show", conversation_id).stdout
    assert f"Customer:\n  {text}\n  Assistant:\n" in output


@on_both_databases
def test_data_page_lists_mentions_and_preselects_owned_conversations(harness, monkeypatch):
    def get_selection():
        page = harness.staff.get_page("data", email=EMAIL)
        return dict(re.findall(r'name="id" value="(\w+)"( checked)?', page))

    monkeypatch.setattr(indexer, "BATCH_SIZE", 0)  # Pauses the indexer.
    expected = dict.fromkeys(seed_owned_conversations(harness), " checked")
    expected |= dict.fromkeys(seed_mentioning_conversations(harness), "")
    seed_unrelated_conversations(harness)
    assert get_selection() == expected
    monkeypatch.setattr(indexer, "BATCH_SIZE", 100)
    wait_until(lambda: indexer.index_batch(harness.database))
    assert "Export or delete" in harness.staff.get_page(q=EMAIL)
    assert get_selection() == expected


def test_delete_by_email_finds_address_in_running_answer(harness):
    lookup = build_tool_call("lookup_order", {"email": EMAIL}, {})
    columns = {"lease": "worker", "indexed_version": 99}
    conversation_id = harness.seed_conversation("Hi", *lookup, finish_reason=None, columns=columns)
    harness.run_cli("conversations", "delete", "--email", EMAIL)
    assert harness.load_conversation(conversation_id) is None


def test_data_page_delete_requires_confirmation_and_valid_id(harness):
    conversation_id = harness.seed_conversation(f"I am {EMAIL}")
    assert harness.staff.post("data/delete", id=conversation_id).status_code == 400
    assert harness.staff.post("data/delete", id="\x00", sure="on").status_code == 400
    assert harness.staff.search_inbox() == [conversation_id]
    assert "deleted" not in get_audited_actions(harness)


def test_data_page_exports_and_deletes_selection_with_audit(harness):
    staff = harness.staff
    selected_id, other_id = map(harness.seed_conversation, [f"I am {EMAIL}", f"A gift for {EMAIL}"])
    assert json.loads(staff.post("data/export", id=selected_id).text)["id"] == selected_id
    assert "1 conversation is gone" in staff.post("data/delete", id=selected_id, sure="on").text
    assert staff.post("data/delete", id=selected_id, sure="on").status_code == 404
    assert staff.search_inbox(EMAIL) == [other_id]
    assert get_audited_actions(harness) == ["deleted", "exported"]
