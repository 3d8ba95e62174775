"""Parsing of monetary amounts with either decimal separator and any digit grouping."""

import math
import re
from decimal import Decimal
from functools import cached_property

from ...money import THREE_DECIMAL_CURRENCIES, round_amount
from .cells import CellError, normalize_text
from .table import Row, Table

SYMBOL = r"(?:[A-Z]{0,2}[$£¥฿\u20a0-\u20bf]|[A-Z]{3}|kr\.?|Fr\.|Rs\.?|zł|Kč|Ft|lei|[円元원])"
CURRENCY_AFFIX = re.compile(rf"^{SYMBOL} ?| ?{SYMBOL}$")
PATTERNS_BY_SEPARATOR = frozendict(
    {
        ".": re.compile(r"-?(\d{1,15}|[1-9]\d{0,2}([, '’]\d{2,3}){0,3}[, '’]\d{3})(\.\d+)?"),
        ",": re.compile(r"-?(\d{1,15}|[1-9]\d{0,2}([. '’]\d{3}){1,4})(,\d+)?"),
    }
)
PLAIN_AMOUNT = re.compile(r"\d{1,15}\.\d\d")
SCIENTIFIC_NOTATION = re.compile(r"-?\d[.,](\d+)[Ee]([-+]\d\d?)")


def parse_amount_candidates(text: str) -> dict[str, Decimal]:
    """Return the value of `text` under each decimal separator for which it is valid."""
    text = CURRENCY_AFFIX.sub("", normalize_text(text))
    if match := SCIENTIFIC_NOTATION.fullmatch(text):
        digit_count, exponent = len(match[1]), int(match[2])
        has_cents = digit_count - exponent >= 2 and exponent < 15
        return {text[match.start(1) - 1]: Decimal(text.replace(",", "."))} if has_cents else {}
    return {
        separator: Decimal(re.sub(rf"[^-\d{separator}]", "", text).replace(",", "."))
        for separator, pattern in PATTERNS_BY_SEPARATOR.items()
        if pattern.fullmatch(text)
    }


class AmountParser:
    """Parses a table's amounts. The values in `column` disambiguate an amount such as 1,260."""

    def __init__(self, table: Table, column: str) -> None:
        self._table, self._column = table, column

    def parse(self, text: str, currency: str | None) -> Decimal:
        """Parse `text`. Raise `CellError` if it is invalid or ambiguous."""
        candidates = parse_amount_candidates(text)
        if not candidates:
            raise CellError("is not an amount; write it like 1260.00")
        if len(set(candidates.values())) == 1:
            amount = candidates.popitem()[1]
        elif self._decimal_separator:
            amount = candidates[self._decimal_separator]
        elif currency in THREE_DECIMAL_CURRENCIES:
            amount = min(candidates.values(), key=abs)
        else:
            raise CellError("may have thousands or decimals; save amounts with two decimal places")
        return round_amount(amount, currency)

    def parse_or_nan(self, row: Row, column: str) -> float:
        """Parse a cell that is only used for comparison. Return NaN if it is empty or invalid."""
        if not (text := row[column]):
            return math.nan
        if PLAIN_AMOUNT.fullmatch(text):  # Most cells, at a tenth of the cost.
            return float(text)
        candidates = parse_amount_candidates(text)
        if len(set(candidates.values())) == 1:
            return float(candidates.popitem()[1])
        return float(candidates.get(self._decimal_separator or "", math.nan))

    @cached_property
    def _decimal_separator(self) -> str | None:
        """The separator of the column's first unambiguous amount."""
        for row in self._table:
            candidates = parse_amount_candidates(row[self._column])
            if len(candidates) == 1:
                return candidates.popitem()[0]
        return None
