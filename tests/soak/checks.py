"""The soak's invariants. Each `find_` function yields one description per violation."""

from collections import Counter

from tests.soak.model import is_intact

# Pools and caches fill gradually, up to a bound. The SDK's first error allocates 5,700 objects.
MAX_GROWTH = frozendict({"open files": 25, "objects": 7_000, "memory KB": 8_000})
MAX_BUDGET_DEVIATION = 0.05


def find_lost_messages(record):
    questions = [_get_text(message) for message in record.stored_messages[::2]]
    if questions[: len(record.answers)] != list(record.answers):
        yield f"acknowledged {list(record.answers)}, stored {questions}"
        return
    for (question, (streamed_text, turn)), answer in zip(
        record.answers.items(), record.stored_messages[1::2], strict=False
    ):
        if _is_complete(turn) and (answer["status"], _get_text(answer)) != ("done", streamed_text):
            yield f"{question}: streamed {streamed_text!r}, stored {answer}"


def find_takeover_mismatches(record):
    """Compare the acknowledged texts with what follows the question and its stopped answer."""
    stored_texts = [_get_text(message) for message in record.stored_takeover_messages[2:]]
    if stored_texts != record.acknowledged_takeover_texts:
        yield f"acknowledged {record.acknowledged_takeover_texts}, stored {stored_texts}"


def find_corrupt_texts(record):
    texts = [(text, _is_complete(turn)) for text, turn in record.answers.values()]
    texts += [
        (_get_text(answer), answer["status"] == "done") for answer in record.stored_messages[1::2]
    ]
    yield from (repr(text) for text, complete in texts if not is_intact(text, complete=complete))


def find_stuck_answers(record):
    if record.timed_out or record.has_running_answer:
        yield f"{list(record.answers)}: {record.stored_messages[-1:]}"


def find_duplicate_tool_runs(tool_runs):
    yield from (tool_run for tool_run, count in Counter(tool_runs).items() if count > 1)


def find_unapproved_tool_runs(tool_runs, approved_call_ids):
    for tool_name, call_id in map(str.split, tool_runs):
        if tool_name == "cancel_order" and call_id not in approved_call_ids:
            yield call_id


def find_resource_leaks(before, after):
    if before["pid"] != after["pid"]:
        yield f"worker {before['pid']} exited unexpectedly"
    for name, max_growth in MAX_GROWTH.items():
        if after[name] - before[name] > max_growth:
            yield f"{name}: from {before[name]} to {after[name]}"


def find_budget_deviations(scope, tokens, budget):
    """Report underspending too, which would mean that `budget` was never reached."""
    if abs(tokens - budget) > budget * MAX_BUDGET_DEVIATION:
        yield f"{scope} spent {tokens:,} tokens of {budget:,}"


def _is_complete(turn):
    return bool(turn and turn.done and not turn.stopped and not turn.awaiting)


def _get_text(message):
    return "".join(part.get("text", "") for part in message["parts"])
