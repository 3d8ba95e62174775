"""The staff pages that list gaps in the help content, and edit help answers."""

import re

import pytest

from tests.support.app import on_both_databases
from tests.support.waiting import wait_until

QUESTION = "Do you offer gift wrapping?"


@pytest.fixture
def indexed_harness(create_harness, staff_chat, tmp_path):
    """Return a harness whose help directory has been indexed."""
    (help_directory := tmp_path / "help").mkdir()
    (help_directory / "returns.md").write_text("# Returns\n\nSend anything back within 30 days.")
    (help_directory / "broken.pdf").write_text("This is no PDF.")
    harness = create_harness(staff_chat, CHAT_HELP=str(help_directory))
    harness.runtime.worker.start()
    wait_until(lambda: "broken.pdf" in harness.staff.get_page("help"))
    return harness


def get_flagged_keys(staff, path="help"):
    return re.findall(r'answers/new\?for=([\w-]+)"', staff.get_page(path))


def ask_question(harness, claude, text):
    """Ask `text` in a new conversation, and return the model request as a string."""
    claude.reply("Let me see.")
    harness.create_customer().ask(text)
    return str(claude.requests[-1].body)


def create_help_answer(staff, text):
    """Create a help answer to `QUESTION`, and return its path."""
    staff.post("help/answers/new", question=QUESTION, text=text)
    return re.search(r"help/answers/[0-9a-f]+", staff.get_page("help"))[0]


def test_help_answer_resolves_unmatched_question(indexed_harness, claude):
    staff = indexed_harness.staff
    for text in QUESTION, "Thanks!", "Can I send anything back within 30 days?", QUESTION:
        ask_question(indexed_harness, claude, text)
    key, _ = get_flagged_keys(staff)
    assert f'value="{QUESTION}"' in staff.get_page("help/answers/new", **{"for": key})
    staff.post("help/answers/new", **{"for": key}, question=QUESTION, text="Yes, for <b>3 euros.")
    assert get_flagged_keys(staff) == [] and "&lt;b&gt;3 euros" in staff.get_page("help")
    assert "3 euros" in ask_question(indexed_harness, claude, QUESTION)


def test_help_answer_changes_take_effect_and_are_audited(indexed_harness, claude):
    staff = indexed_harness.staff
    path = create_help_answer(staff, "Yes, for 3 euros.")
    assert "3 euros" in staff.get_page(path)
    staff.post(path, question=QUESTION, text="Yes, for 4 euros.")
    assert "4 euros" in ask_question(indexed_harness, claude, QUESTION)
    staff.post(f"{path}/remove")
    assert "euros" not in ask_question(indexed_harness, claude, QUESTION)
    actions = re.findall(r"</strong> (\w+) a help answer", staff.get_page("activity"))
    assert actions == ["removed", "edited", "wrote"]


def test_oversized_help_answer_is_rejected_and_kept_in_form(staff_harness):
    response = staff_harness.staff.post("help/answers/new", question=QUESTION, text="long " * 1000)
    assert response.status_code == 400
    assert "Shorten" in response.text and "long long" in response.text


def test_edit_of_removed_help_answer_is_rejected_and_kept_in_form(staff_harness):
    staff = staff_harness.staff
    path = create_help_answer(staff, "Yes.")
    staff.post(f"{path}/remove")
    response = staff.post(path, question=QUESTION, text="Yes, for 5 euros.")
    assert response.status_code == 409 and "5 euros" in response.text


def test_flagged_answer_is_listed_as_escaped_plain_text(staff_harness):
    answer = "Take **M** &lt;b&gt; <img src=x>"
    staff_harness.store_rating(staff_harness.seed_conversation("Which size?", answer=answer), False)
    assert "Take M &lt;b&gt; &lt;img src=x&gt;" in staff_harness.staff.get_page("help")


@on_both_databases
def test_unhelpful_answer_is_listed_until_dismissed(staff_harness):
    staff, conversation_id = staff_harness.staff, staff_harness.seed_conversation("Which size?")
    staff_harness.store_rating(conversation_id, False, "<i>Too vague")
    assert "&lt;i&gt;Too vague" in staff.get_page("help")
    [key] = get_flagged_keys(staff, "help/unhelpful")
    staff.post("help/dismiss", **{"for": key})
    answer = staff_harness.load_messages(conversation_id)[-1]
    staff_harness.store_messages(conversation_id, answer)  # Reindexing must not flag it again.
    assert get_flagged_keys(staff) == []
    assert staff.search_inbox(only="unhelpful") == [conversation_id]
