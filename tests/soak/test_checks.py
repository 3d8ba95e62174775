"""The soak's checks accept valid records and report invalid ones."""

import pytest

from chatapp.client import AgentStreamTurn
from tests.soak import checks
from tests.soak.customer import ConversationRecord
from tests.soak.model import build_sequence, is_intact

TEXT = build_sequence("a", 3) + build_sequence("b", 12)


def build_record(streamed_text=TEXT, stored_text=TEXT, status="done", questions=("q",)):
    messages = []
    for question in questions:
        messages.append({"status": "done", "parts": [{"text": question}]})
        messages.append({"status": status, "parts": [{"text": stored_text}]})
    answers = {"q": (streamed_text, AgentStreamTurn(done=True))}
    return ConversationRecord(answers, stored_messages=messages)


def test_is_intact_allows_truncation_only_if_incomplete():
    assert all(is_intact(TEXT[:index], complete=False) for index in range(1, len(TEXT)))
    assert not is_intact(TEXT[:-1], complete=True)


def test_is_intact_rejects_gaps_and_duplicates():
    for index in range(1, len(TEXT) - 3):
        assert not is_intact(TEXT[:index] + TEXT[index + 3 :], complete=False)
        assert not is_intact(TEXT[: index + 3] + TEXT[index:], complete=False)
    assert not is_intact(TEXT + TEXT, complete=False)


@pytest.mark.parametrize(
    ("check", "invalid_record"),
    [
        (checks.find_lost_messages, build_record(questions=())),
        (checks.find_lost_messages, build_record(stored_text=build_sequence("a", 3))),
        (checks.find_corrupt_texts, build_record(streamed_text=TEXT + "11]")),
        (checks.find_corrupt_texts, build_record(stored_text=TEXT + "11]")),
        (checks.find_stuck_answers, build_record(status="streaming")),
        (checks.find_stuck_answers, ConversationRecord(timed_out=True)),
    ],
)
def test_check_reports_only_invalid_record(check, invalid_record):
    assert list(check(invalid_record))
    assert not list(check(build_record()))


def test_duplicate_tool_run_is_reported():
    tool_runs = ["cancel_order 1", "check_stock 2", "cancel_order 1", "cancel_order 3"]
    assert list(checks.find_duplicate_tool_runs(tool_runs)) == ["cancel_order 1"]


def test_unapproved_tool_run_is_reported():
    tool_runs = ["cancel_order 1", "check_stock 2", "cancel_order 3"]
    assert list(checks.find_unapproved_tool_runs(tool_runs, {"1"})) == ["3"]


@pytest.mark.parametrize("name", ["pid", *checks.MAX_GROWTH])
def test_resource_growth_or_new_pid_is_reported(name):
    usage = dict.fromkeys(["pid", *checks.MAX_GROWTH], 1)
    assert list(checks.find_resource_leaks(usage, usage | {name: 10_000}))
    assert not list(checks.find_resource_leaks(usage, usage))


@pytest.mark.parametrize(("tokens", "expected"), [(94, 1), (95, 0), (105, 0), (106, 1)])
def test_budget_deviation_over_five_percent_is_reported(tokens, expected):
    assert len(list(checks.find_budget_deviations("one address", tokens, 100))) == expected


@pytest.mark.parametrize(("copy_count", "expected"), [(0, 1), (1, 0), (2, 1)])
def test_lost_or_duplicate_takeover_message_is_reported(copy_count, expected):
    texts = ["Question", "Answer", *["Hello"] * copy_count]
    record = ConversationRecord(
        acknowledged_takeover_texts=["Hello"],
        stored_takeover_messages=[{"parts": [{"text": text}]} for text in texts],
    )
    assert len(list(checks.find_takeover_mismatches(record))) == expected
