"""An app's Jinja environment for our templates, and its cache of rendered HTML."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

from cachetools import LRUCache
from flask import Flask
from jinja2 import Environment, Undefined

MAX_CACHED_CHARS = 8_000_000
ENTRY_OVERHEAD_CHARS = 200


class _CacheEntry(NamedTuple):
    html: str
    size: int


class TemplateRenderer:
    def __init__(self, app: Flask) -> None:
        self._app = app
        self._cache: LRUCache[tuple[str, ...], _CacheEntry] = LRUCache(
            MAX_CACHED_CHARS, getsizeof=lambda entry: entry.size
        )
        self._lock = threading.Lock()

    @cached_property
    def environment(self) -> Environment:
        """It has the host's templates and filters, always autoescapes, and has no processors."""
        # The default syntax is restored, because the host may have changed it or made it strict.
        syntax = "{%", "%}", "{{", "}}", "{#", "#}", None, None
        environment = self._app.jinja_env.overlay(
            *syntax, trim_blocks=True, lstrip_blocks=True, undefined=Undefined, autoescape=True
        )
        # So that `result.items` is a tool result's field, and not the dict method.
        environment.getattr = environment.getitem  # type: ignore[method-assign, assignment]
        return environment

    def render_cached(
        self,
        key: tuple[str, ...],
        render: Callable[[], str],
        throttle: AbstractContextManager[None],
    ) -> str:
        """Call `render` inside `throttle` on a miss. `key` holds all that the HTML depends on."""
        if not (entry := self._get_entry(key)):
            with throttle:
                if not (entry := self._get_entry(key)):  # Another request may have rendered it.
                    html = render()
                    entry = _CacheEntry(html, sum(map(len, key)) + len(html) + ENTRY_OVERHEAD_CHARS)
                    if entry.size <= self._cache.maxsize:
                        with self._lock:
                            self._cache[key] = entry
        return entry.html

    def _get_entry(self, key: tuple[str, ...]) -> _CacheEntry | None:
        with self._lock:
            return self._cache.get(key)
