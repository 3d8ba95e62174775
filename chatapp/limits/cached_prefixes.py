"""Tracks which shared prompt prefixes are in the API's cache, as far as this worker has seen."""

import threading

from cachetools import TTLCache

from chatapp.conversations.events import Usage
from chatapp.llm.prompt import Prompt

TTL_SECONDS = 3_300  # The cache's hour, less the time that a response may take to start.
MAX_PREFIXES = 100


class CachedPrefixes:
    """Thread-safe."""

    def __init__(self) -> None:
        self._keys = TTLCache[int, bool](MAX_PREFIXES, TTL_SECONDS)
        self._lock = threading.Lock()

    def record_usage(self, prompt: Prompt, usage: Usage) -> None:
        """A read or a write restarts the entry's lifetime."""
        if usage.cache_read or usage.cache_write_1h:
            with self._lock:
                self._keys[_compute_key(prompt)] = True

    def __contains__(self, prompt: Prompt) -> bool:
        with self._lock:
            return _compute_key(prompt) in self._keys


def _compute_key(prompt: Prompt) -> int:
    return hash((prompt.system, *(tool["name"] for tool in prompt.tools)))
