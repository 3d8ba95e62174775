"""Concurrent requests to the shop, since each can take a second."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor


def map_concurrently[T, R](function: Callable[[T], R], values: Sequence[T]) -> list[R]:
    """Call `function` on `values`, with one thread per value, and return the results in order."""
    if len(values) < 2:
        return [function(value) for value in values]
    with ThreadPoolExecutor(len(values)) as executor:
        return list(executor.map(function, values))
