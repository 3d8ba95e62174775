"""Comparison of an order's item rows with its totals, which reveals missing or repeated rows.

An unknown amount is NaN, for which every comparison is false, so it contradicts nothing.
"""

import math
from collections import defaultdict

# Each line may be rounded, in a currency with or without decimals.
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 0.05, 0.0005


class TotalsChecker:
    """Sums the item amounts of each order, by the order's key."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._discounts: defaultdict[str, float] = defaultdict(float)
        self._bounds: dict[str, tuple[float, float, float]] = {}
        self._last_key: str | None = None

    def set_bounds(self, key: str, *, minimum: float, expected: float, maximum: float) -> None:
        """Record the range in which the order's totals put the sum of its items.

        The file's last order must also reach `expected`, the most probable sum, since it is the
        order that a truncated file ends in.
        """
        self._bounds[key] = minimum, expected, maximum

    def add_amount(self, key: str, amount: float, discount: float = 0) -> None:
        """Add one row. Its `discount` may be missing from the order's totals."""
        self._sums[key] += amount
        self._discounts[key] += discount
        self._last_key = key

    def is_contradicted(self, key: str) -> bool:
        """Return whether the order's items are out of bounds. Call it after the last row."""
        minimum, expected, maximum = self._bounds[key]
        item_sum, maximum = self._sums[key], maximum + self._discounts[key]
        tolerance = max(ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE * item_sum)
        if key == self._last_key and item_sum + tolerance < expected:
            return True
        return item_sum + tolerance < minimum or item_sum - tolerance > maximum


def sum_known(*amounts: float) -> float:
    """Sum `amounts`, counting an unknown one as zero."""
    return sum(amount for amount in amounts if not math.isnan(amount))
