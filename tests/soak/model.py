"""A random script for FakeClaude, whose text reveals any gap or duplicate: `[name/4 0 1 2 3]`."""

import random
import re
import secrets
from collections import Counter

from chatapp.testing import Drop, Fail, Text, Thinking, ToolCall, Wait

UPSTREAM_FAULTS = Fail(529), Fail(500), Fail(429, retry_after=1), Drop(), Drop(clean=False)
TOOL_CALLS = (
    ToolCall("check_stock", {"sku": "a", "seconds": 0.2}),
    ToolCall("check_stock", {"sku": "none"}),
    ToolCall("cancel_order", {"order_id": "1"}),
    ToolCall("cancel_order", {"order_id": "2", "seconds": 0.5}),
    ToolCall("get_cart"),
    ToolCall("transfer_to_returns"),
)


def build_sequence(name, length):
    return f"[{name}/{length} {' '.join(map(str, range(length)))}]"


def is_intact(text, *, complete):
    """Return whether `text` is distinct sequences. Unless `complete`, the last may be truncated."""
    names = set()
    while header := re.match(r"\[(\w+)/(\d+) ", text):
        expected = build_sequence(header[1], int(header[2]))
        if header[1] in names:
            return False
        if not text.startswith(expected):
            return not complete and expected.startswith(text)
        names.add(header[1])
        text = text.removeprefix(expected)
    return not text or (not complete and bool(re.fullmatch(r"\[\w*(/\d*)?", text)))


class RandomScript:
    """Respond with one sequence, and at random with thinking, tool calls or an upstream fault."""

    def __init__(self, seed):
        self.fault_count = 0
        self._seed, self._request_counts = seed, Counter()

    def __call__(self, request):
        question = request.question
        self._request_counts[question] += 1
        rng = random.Random(f"{self._seed} {question} {self._request_counts[question]}")
        text = build_sequence(f"é{secrets.token_hex(4)}", rng.randint(5, 60))
        index = rng.randrange(1, len(text))
        items = [Text(text[:index], 9, 0.02), Wait(rng.choice([0, 0, 0.4])), Text(text[index:], 9)]
        if rng.random() < 0.3:
            items.insert(0, Thinking("Hmm."))
        if rng.random() < 0.12:
            self.fault_count += 1
            return [*items[: rng.randrange(len(items))], rng.choice(UPSTREAM_FAULTS)]
        if rng.random() < 0.3 and "tool_choice" not in request.body:
            available_calls = [call for call in TOOL_CALLS if call.name in request.tools]
            items += rng.sample(available_calls, min(rng.randint(1, 2), len(available_calls)))
        return items
