"""Randomized model responses and customer actions, validated by the strict fake."""

import random
import time
from collections import Counter
from itertools import count

import pytest

from chatapp import Context
from chatapp.testing import Drop, Fail, Finish, Text, Thinking, ToolCall, Wait
from tests.support.app import iter_events

TOOL_NAMES = [
    *("read_order", "change_order", "get_cart", "undefined_tool"),
    *("transfer_to_returns", "transfer_to_support"),
]
STOP_REASONS = ["max_tokens", "refusal", "pause_turn", "model_context_window_exceeded"]


def generate_response(rng):
    items = [Thinking(rng.choice(["", "hm"]))] * rng.randrange(2)
    items += [Text(rng.choice(["Some words.", " ", "**Half"]), size=6)] * rng.randrange(2)
    items += [ToolCall(rng.choice(TOOL_NAMES)) for _ in range(rng.choice([0, 0, 1, 1, 2, 3]))]
    if rng.random() < 0.15:
        items.insert(rng.randint(0, len(items)), rng.choice([Fail(), Drop(), Fail(400)]))
    elif rng.random() < 0.15:
        items.append(Finish(rng.choice(STOP_REASONS)))
    return [Wait(rng.random() / 200), *items]


def generate_resume_body(rng, pending_calls):
    """Return a request body that resolves a random non-empty subset of `pending_calls`."""
    body = {"approved": [], "rejected": [], "clientToolResults": []}
    for call in rng.sample(pending_calls, rng.randint(1, len(pending_calls))):
        if call["name"] == "get_cart":
            body["clientToolResults"].append({"toolCallId": call["id"], "result": 1})
        else:
            body[rng.choice(["approved", "approved", "rejected"])].append(call["id"])
    return body


def has_thinking_block(request):
    return any(
        block["type"] == "thinking" for message in request.messages for block in message["content"]
    )


@pytest.mark.usefixtures("short_retry_backoff")
@pytest.mark.parametrize("seed", range(6))
def test_random_sequence_keeps_history_valid_and_runs_each_call_once(
    chat, claude, create_harness, seed
):
    customer_rng, model_rng = random.Random(seed), random.Random(-seed)
    run_counts, approved_ids, change_call_ids = Counter(), set(), set()

    for agent in (chat, chat.agent("returns", description="Returns")):

        @agent.tool
        def read_order(ctx: Context) -> str:
            run_counts[ctx.call_id] += 1
            return "seen"

        @agent.tool(approval="Change it?")
        def change_order(ctx: Context) -> str:
            run_counts[ctx.call_id] += 1
            change_call_ids.add(ctx.call_id)
            time.sleep(0.02)
            return "changed"

        @agent.client_tool
        def get_cart() -> None: ...

    claude.script = lambda request: generate_response(model_rng)
    harness = create_harness(CHAT_VISITOR_LIMIT=0, CHAT_ADDRESS_LIMIT=0, CHAT_DAILY_TOKENS=0)
    customer, question_count = harness.create_customer(), 0
    for iteration in count():
        # Stop races with the answer, so continue until an approved call and a replay have occurred.
        if iteration >= 40 and change_call_ids and any(map(has_thinking_block, claude.requests)):
            break
        parts = customer.get_last_message()["parts"] if question_count else []
        pending_calls = [part for part in parts if part.get("state") == "waiting"]
        if pending_calls and customer_rng.random() < 0.8:
            action, body = "resume", generate_resume_body(customer_rng, pending_calls)
            approved_ids.update(body["approved"])
        elif question_count and not pending_calls and customer_rng.random() < 0.3:
            action, body = "retry", {}
        else:
            action, body = "messages", {"text": f"Question {question_count}"}
            question_count += 1

        stop_index = customer_rng.choice([*[None] * 6, *range(5)])
        for index, event in enumerate(iter_events(customer.post(action, **body))):
            last_event = event
            if index == stop_index:
                customer.stop()
        assert last_event.name in ("complete", "error")

    assert claude.rejections == []
    assert len(customer.get_messages()) == 2 * question_count
    assert set(run_counts.values()) == {1} and change_call_ids <= approved_ids
