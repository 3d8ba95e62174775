"""Parsing of tracking columns, which plugins, apps and people add to either export."""

import re
from itertools import zip_longest

from ..order import Shipment
from . import cells
from .table import Row, Table

# A column name may have a prefix, as in "meta:_tracking_number" or "Fulfillment: Tracking Number".
NUMBER_COLUMN = re.compile(r"(?:.*\W)?tracking(?: ?(?:numbers?|no\.?|nr\.?|codes?|id|#))?")
CARRIER_COLUMN = re.compile(r"(?:.*\W)?(?:tracking (?:company|provider)|carrier|courier)(?: name)?")
URL_COLUMN = re.compile(r"(?:.*\W)?tracking ?(?:urls?|links?)")


class TrackingParser:
    """Parses a row's shipments from whichever tracking columns the table has."""

    def __init__(self, table: Table) -> None:
        self._number_column, self._carrier_column, self._url_column = (
            next(filter(pattern.fullmatch, table.columns), None)
            for pattern in (NUMBER_COLUMN, CARRIER_COLUMN, URL_COLUMN)
        )

    def parse(self, row: Row) -> tuple[Shipment, ...]:
        if not (self._number_column or self._url_column):
            return ()
        numbers = _split_cell(row, self._number_column, r"[,;|\n]")
        urls = _split_cell(row, self._url_column, r"[,;|\s]+(?=https?:)")
        carriers = _split_cell(row, self._carrier_column, r"[;|\n]|,(?! ?(?:Inc|Ltd|LLC)\b)")
        shipment_count = max(len(numbers), len(urls))
        if len(carriers) != shipment_count:
            carriers = carriers * shipment_count if len(carriers) == 1 else []
        shipments = (
            Shipment(carrier=carrier, number=_parse_tracking_number(number), url=url)
            for carrier, number, url in zip_longest(carriers, numbers, urls)
        )
        return tuple(shipment for shipment in shipments if shipment.number or shipment.url)


def _split_cell(row: Row, column: str | None, separator_pattern: str) -> list[str]:
    text = cells.normalize_text(row[column]) if column else ""
    if _is_scientific_notation(text):  # Its decimal comma is not a list separator.
        return [text]
    return [part.strip() for part in re.split(separator_pattern, text) if part.strip()]


def _parse_tracking_number(text: str | None) -> str | None:
    # Placeholders such as "N/A" have no digit.
    return text if text and re.search(r"\d", text) and not _is_scientific_notation(text) else None


def _is_scientific_notation(text: str) -> bool:
    # A spreadsheet converts a long number to 9.40011E+21, which loses digits.
    return bool(cells.REFORMATTED_NUMBER.fullmatch(text)) and "E+" in text
