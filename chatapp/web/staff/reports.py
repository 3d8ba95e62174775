"""The overview of daily statistics, and the audit log."""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import NamedTuple

from flask import Blueprint, Response, request

from chatapp.desk.audit_log import list_recent_entries
from chatapp.runtime import get_runtime
from chatapp.settings import Settings
from chatapp.telemetry.daily_stats import Stats, load_daily_stats
from chatapp.telemetry.prices import calculate_cost, format_dollars
from chatapp.web.staff.pages import paginate, render_staff_page

PERIOD_DAYS, DEFAULT_PERIOD_DAYS = (7, 30, 90), 30
AUDIT_LOG_PAGE_SIZE = 100

blueprint = Blueprint("reports", __name__)


class Series(NamedTuple):
    """One chart, and one column of the table."""

    title: str
    get_value: Callable[[Stats], float | None]
    format_value: Callable[[float], str]
    axis_max: float | None = None  # By default, the highest value.

    def get_axis_max(self, days: dict[date, Stats]) -> float:
        return self.axis_max or max(self.get_value(stats) or 0 for stats in days.values())

    def format_stats(self, stats: Stats) -> str:
        return "–" if (value := self.get_value(stats)) is None else self.format_value(value)


@blueprint.get("/overview")
def show_overview() -> Response:
    runtime, day_count = get_runtime(), request.args.get("days", 0, type=int)
    with runtime.database.read() as db:
        days = load_daily_stats(db, day_count if day_count in PERIOD_DAYS else DEFAULT_PERIOD_DAYS)
    total = sum(days.values(), Stats())
    return render_staff_page(
        "overview.html",
        days=days,
        total=total,
        all_series=_build_series(runtime.settings),
        periods=PERIOD_DAYS,
        has_prices=calculate_cost(total.usage, runtime.settings) is not None,
    )


@blueprint.get("/activity")
def show_audit_log() -> Response:
    with get_runtime().database.read() as db:
        entries, page_links = paginate(partial(list_recent_entries, db), AUDIT_LOG_PAGE_SIZE)
    return render_staff_page("audit_log.html", entries=entries, page_links=page_links)


def _build_series(settings: Settings) -> list[Series]:
    format_count, format_share = "{:,.0f}".format, "{:.0%}".format
    return [
        Series("Conversations", lambda day: day.counts["conversations"], format_count),
        Series("Needed no person", lambda day: day.unescalated_share, format_share, axis_max=1),
        Series("Rated helpful", lambda day: day.counts["helpful"], format_count),
        Series("Rated not helpful", lambda day: day.counts["not_helpful"], format_count),
        Series(
            "Time to the first word", lambda day: day.mean_first_text_seconds, "{:.1f} s".format
        ),
        Series("Cost", lambda day: calculate_cost(day.usage, settings), format_dollars),
    ]
