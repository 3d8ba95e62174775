"""A simulation of the prompt cache, following its documented rules.

A prompt is a sequence of blocks: the tools, the system prompt, then the messages. A request writes
an entry only for each prefix that ends at one of its breakpoints. It reads the longest cached
prefix that ends within `MAX_LOOKBACK_BLOCKS` blocks of one of its breakpoints.
"""

import json
import threading
import time
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from . import images
from .request import CHARACTERS_PER_TOKEN, THINKING_TYPES, Json, to_blocks
from .signatures import normalize_block

MAX_BREAKPOINTS = 4
MAX_LOOKBACK_BLOCKS = 20
TTL_SECONDS = frozendict({"5m": 300, "1h": 3_600})


class Prefix(NamedTuple):
    """A prompt up to the end of one block."""

    key: bytes
    token_count: int
    ttl_seconds: int  # 0 unless the block is a breakpoint.


class _Entry(NamedTuple):
    last_used_at: float
    ttl_seconds: int


class PromptCache:
    """The `cache` argument of `FakeClaude`. A prefix shorter than `min_tokens` is never cached."""

    def __init__(self, min_tokens: int = 512, clock: Callable[[], float] = time.monotonic) -> None:
        self._min_tokens, self._clock = min_tokens, clock
        self._entries: dict[bytes, _Entry] = {}
        self._lock = threading.Lock()

    def read_entries(self, prefixes: list[Prefix]) -> Json:
        """Return the input token counts of a request's `usage`, and renew each entry that hits."""
        breakpoints = self._find_breakpoints(prefixes)
        candidates = [
            prefix
            for index in breakpoints
            for prefix in prefixes[max(0, index + 1 - MAX_LOOKBACK_BLOCKS) : index + 1]
        ]
        with self._lock:
            now = self._clock()
            self._entries = {
                key: entry
                for key, entry in self._entries.items()
                if now < entry.last_used_at + entry.ttl_seconds
            }
            hits = [prefix for prefix in candidates if prefix.key in self._entries]
            for hit in hits:
                self._entries[hit.key] = _Entry(now, self._entries[hit.key].ttl_seconds)
        read_tokens = max((hit.token_count for hit in hits), default=0)
        cached_tokens = prefixes[breakpoints[-1]].token_count if breakpoints else 0
        hourly = [prefixes[i] for i in breakpoints if prefixes[i].ttl_seconds == TTL_SECONDS["1h"]]
        hourly_tokens = max(hourly[-1].token_count - read_tokens, 0) if hourly else 0
        return {
            "input_tokens": prefixes[-1].token_count - cached_tokens,
            "cache_read_input_tokens": read_tokens,
            "cache_creation_input_tokens": cached_tokens - read_tokens,
            "cache_creation": {
                "ephemeral_1h_input_tokens": hourly_tokens,
                "ephemeral_5m_input_tokens": cached_tokens - read_tokens - hourly_tokens,
            },
        }

    def write_entries(self, prefixes: list[Prefix]) -> None:
        """Store an entry for each breakpoint. Call this when the request's response starts."""
        with self._lock:
            for index in self._find_breakpoints(prefixes):
                prefix = prefixes[index]
                self._entries[prefix.key] = _Entry(self._clock(), prefix.ttl_seconds)

    def _find_breakpoints(self, prefixes: list[Prefix]) -> list[int]:
        return [
            index
            for index, prefix in enumerate(prefixes)
            if prefix.ttl_seconds and prefix.token_count >= self._min_tokens
        ]


def compute_prefixes(body: Json) -> list[Prefix]:
    """Return one prefix for each block of the valid request `body`."""
    digest, token_count, prefixes = sha256(body["model"].encode()), 0, []
    for context, block in _flatten_prompt(body):
        digest.update(json.dumps([context, normalize_block(block)]).encode())
        token_count += _estimate_tokens(block)
        cache_control = block.get("cache_control")
        ttl_seconds = TTL_SECONDS[cache_control.get("ttl", "5m")] if cache_control else 0
        prefixes.append(Prefix(digest.digest(), token_count, ttl_seconds))
    return prefixes


def count_breakpoints(body: Json) -> int:
    return sum(1 for _, block in _flatten_prompt(body) if block.get("cache_control"))


def _flatten_prompt(body: Json) -> list[tuple[object, Json]]:
    """Return `(context, block)` pairs, where `context` is the rest of the block's cache key."""
    prompt: list[tuple[object, Json]] = [("tool", tool) for tool in body.get("tools", [])]
    prompt += [("system", block) for block in to_blocks(body.get("system") or [])]
    options = [body.get(name) for name in ("tool_choice", "thinking", "output_config")]
    options.append(any(images.find_images(body["messages"])))
    for message in body["messages"]:
        prompt += [([message["role"], options], block) for block in to_blocks(message["content"])]
    # A top-level `cache_control` is shorthand for a breakpoint on the last cacheable block.
    if cache_control := body.get("cache_control"):
        last_index = max(
            index
            for index, (_, block) in enumerate(prompt)
            if block.get("type") not in THINKING_TYPES
        )
        context, block = prompt[last_index]
        prompt[last_index] = context, block | {"cache_control": cache_control}
    return prompt


def _estimate_tokens(block: Json) -> int:
    match block.get("type"):
        case "image":
            return images.count_tokens(block["source"])
        case "tool_result":
            return 1 + sum(map(_estimate_tokens, to_blocks(block.get("content", ""))))
        case "text" | "thinking" as block_type:
            return 1 + len(block[block_type]) // CHARACTERS_PER_TOKEN
    return len(json.dumps(normalize_block(block), ensure_ascii=False)) // CHARACTERS_PER_TOKEN
