"""The orders in one version of an export, indexed by email."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path

from ..order import Order, normalize_order_email
from . import shopify, woocommerce
from .entry import Entry, decode_entries, encode_line
from .table import ExportError, Table

LAYOUTS = frozendict(
    Shopify=(shopify.REQUIRED_COLUMNS, shopify.parse_entries),
    WooCommerce=(woocommerce.REQUIRED_COLUMNS, woocommerce.parse_entries),
)
ADVANCED_ORDER_EXPORT_COLUMNS = ("Order Number", "Order Status", "Email (Billing)")

# A title row can contain "Name" or "Total", so only distinctive columns identify the header.
HEADER_MARKERS = {
    *shopify.REQUIRED_COLUMNS,
    *woocommerce.REQUIRED_COLUMNS,
    *ADVANCED_ORDER_EXPORT_COLUMNS,
} - {"Name", "Email", "Total", "status"}


def parse_export(path: Path) -> tuple[str, Iterator[Entry]]:
    """Return the name of the file's layout, and its entries. Both steps raise `ExportError`."""
    table = Table(path, HEADER_MARKERS)
    if sum(map(table.has_column, ADVANCED_ORDER_EXPORT_COLUMNS)) >= 2:
        raise table.build_error(
            "the Advanced Order Export plugin's layout is not supported; "
            "export with WebToffee's Order Export & Order Import plugin"
        )
    layout = max(LAYOUTS, key=lambda name: sum(map(table.has_column, LAYOUTS[name][0])))
    required_columns, parse_entries = LAYOUTS[layout]
    if missing := [repr(column) for column in required_columns if not table.has_column(column)]:
        raise table.build_error(
            f"this {layout} export lacks {', '.join(missing)}; export it with every column"
        )
    return layout, parse_entries(table)


class Snapshot:
    """Loads the whole file on construction. Raises `ExportError` if any part is invalid."""

    def __init__(self, path: Path) -> None:
        self._layout, entries = parse_export(path)
        self._entries_by_email: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._date_counts: Counter[date] = Counter()
        self._unknown_status_counts: Counter[str] = Counter()
        self._missing_email_count = self._contradicted_count = 0
        for entry in entries:
            self._add_entry(entry)
        if not self._date_counts:
            raise ExportError(f"{path}: no orders below the header; export the file again")

    def find_by_email(self, email: str) -> list[Order]:
        """Return the orders placed with `email`, newest first."""
        entries = decode_entries(self._entries_by_email.get(normalize_order_email(email), b""))
        entries.sort(key=_get_recency_key, reverse=True)
        return [entry.order for entry in entries]

    def get_summary(self) -> str:
        """Return one line of statistics for `chatapp check`."""
        order_count = self._date_counts.total()
        unknown_statuses = ", ".join(
            f"{status[:40]!r} ({count:,})"
            for status, count in self._unknown_status_counts.most_common(10)
        )
        summary = (
            f"{self._layout} export, {order_count:,} order{'s' * (order_count != 1)} "
            f"from {min(self._date_counts)} to {max(self._date_counts)}, "
            f"{self._missing_email_count:,} without an email, "
            f"unknown statuses: {unknown_statuses or 'none'}"
        )
        if self._contradicted_count:
            summary += f", {self._contradicted_count:,} whose totals contradict their items"
        return summary

    def _add_entry(self, entry: Entry) -> None:
        self._date_counts[entry.placed_at.date()] += 1
        self._contradicted_count += entry.has_contradicted_items
        if entry.order.status == "other":
            self._unknown_status_counts[entry.exported_status] += 1
        if entry.order.email:
            self._entries_by_email[entry.order.email] += encode_line(entry)
        else:
            self._missing_email_count += 1


def _get_recency_key(entry: Entry) -> tuple[datetime, int, str]:
    # A spreadsheet may drop the time of day. The number breaks the tie: 1000 is newer than 999.
    return entry.placed_at, len(entry.order.number), entry.order.number
