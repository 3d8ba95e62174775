"""Parsing of dates in export and spreadsheet formats. Times stay in the shop's local time."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, lru_cache

from .cells import CellError, normalize_text
from .table import Table

TIME_SUFFIX = re.compile(
    r"(?:T|,? |,? at )([01]?\d|2[0-3])[:.]([0-5]\d)(?:[:.]([0-5]\d)(?:[.,]\d+)?)?"
    r" ?(?:([AP])\.? ?M\.?)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
# A weekday name, and the spaces and final dot of "31. 12. 2026."
IGNORED_TEXT = re.compile(r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? |(?<=\d\.) (?=\d)|\.$")
SERIAL_DATE = re.compile(r"[3-6]\d{4}([.,]\d+)?")
SERIAL_DATE_EPOCH = datetime(1899, 12, 30)

UNAMBIGUOUS_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y"),
    *("%d %b %Y", "%d %b %y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y"),
    *("%b %d, %Y", "%b %d %Y", "%B %d, %Y", "%B %d %Y"),
)
FORMATS_BY_FIELD_ORDER = frozendict(
    {
        "day first": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%y"),
        "month first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
        "year first": ("%y/%m/%d", "%y-%m-%d", "%y.%m.%d"),
    }
)
FORMAT_HINT = "save dates like 2026-12-31"


def split_time(text: str) -> tuple[str, timedelta]:
    """Split `text` into its date text and its time of day, which defaults to midnight."""
    match = TIME_SUFFIX.search(text)
    if not match:
        return text, timedelta()
    hours, minutes, seconds = (int(group or 0) for group in match.groups()[:3])
    if match[4]:
        hours = hours % 12 + (12 if match[4].upper() == "P" else 0)
    return text[: match.start()].rstrip(), timedelta(hours=hours, minutes=minutes, seconds=seconds)


@lru_cache(maxsize=4096)
def parse_date_candidates(text: str) -> dict[str, datetime]:
    """Return the value of `text` under each order of day, month and year for which it is valid."""
    text = IGNORED_TEXT.sub("", text)
    if parsed := _try_formats(text, UNAMBIGUOUS_FORMATS):
        return dict.fromkeys(FORMATS_BY_FIELD_ORDER, parsed)
    return {
        field_order: parsed
        for field_order, formats in FORMATS_BY_FIELD_ORDER.items()
        if (parsed := _try_formats(text, formats))
    }


def _try_formats(text: str, formats: tuple[str, ...]) -> datetime | None:
    """Parse `text` with the first format that fits. A two-digit year is next year at most."""
    for date_format in formats:
        with suppress(ValueError):
            parsed = datetime.strptime(text, date_format)
            if "%Y" in date_format or parsed.year <= datetime.now().year + 1:
                return parsed
    return None


class DateParser:
    """Parses the dates in `column`. A value such as 31/01/2027 disambiguates 03/11/2026."""

    def __init__(self, table: Table, column: str) -> None:
        self._table, self._column = table, column

    def parse(self, text: str) -> datetime:
        """Parse `text`. Raise `CellError` if it is invalid, ambiguous or unlike the other rows."""
        text = normalize_text(text)
        if SERIAL_DATE.fullmatch(text):
            return SERIAL_DATE_EPOCH + timedelta(days=float(text.replace(",", ".")))
        date_text, time_of_day = split_time(text)
        candidates = parse_date_candidates(date_text)
        if not candidates:
            raise CellError(
                "is not a date; write it like 2026-12-31, "
                "or remove the row if it is a total or a note"
            )
        if len(candidates) > 1 and len(set(candidates.values())) == 1:
            return next(iter(candidates.values())) + time_of_day
        dates = {candidates[order] for order in self._field_orders if order in candidates}
        if not dates:
            expected = " or ".join(self._field_orders)
            raise CellError(f"is not {expected}, as other rows are; {FORMAT_HINT}")
        if len(dates) > 1:
            first_fields = [order.split()[0] for order in self._field_orders if order in candidates]
            raise CellError(f"may have its {' or its '.join(first_fields)} first; {FORMAT_HINT}")
        return dates.pop() + time_of_day

    @cached_property
    def _field_orders(self) -> list[str]:
        """The field orders that fit the column. A row that contradicts earlier rows is ignored."""
        field_orders = list(FORMATS_BY_FIELD_ORDER)
        for row in self._table:
            candidates = parse_date_candidates(split_time(normalize_text(row[self._column]))[0])
            field_orders = [order for order in field_orders if order in candidates] or field_orders
            if len(field_orders) == 1:
                break
        return field_orders
