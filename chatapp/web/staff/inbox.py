"""The inbox: waiting and assigned conversations, and a search of all of them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from flask import Blueprint, Response, abort, request

from chatapp.conversations.text import is_email
from chatapp.desk import inbox
from chatapp.desk.indexer import FILTER_TERMS, index_batch
from chatapp.desk.presence import record_heartbeat
from chatapp.desk.search import search_conversations
from chatapp.desk.search_terms import get_query_terms
from chatapp.runtime import get_runtime
from chatapp.web.staff.authentication import get_current_staff
from chatapp.web.staff.pages import paginate, render_staff_page

PAGE_SIZE = 50
MAX_QUERY_CHARS = 320

blueprint = Blueprint("inbox", __name__)


class Filters(NamedTuple):
    query: str = ""
    only: tuple[str, ...] = ()  # The `FILTER_TERMS` that must all apply.
    since: float | None = None
    until: float | None = None

    @property
    def is_active(self) -> bool:
        return self != Filters()


@blueprint.get("/")
def show_inbox() -> Response:
    return render_staff_page("inbox.html", args=request.args, **_load_list_context())


@blueprint.get("/list")
def refresh_list() -> Response:
    """An open inbox polls this every few seconds, and usually gets a 304."""
    context = _load_list_context()
    response = render_staff_page("list.html", **context)
    response.headers["Chat-Waiting"] = context["waiting_count"]
    response.add_etag()
    response.make_conditional(request)
    return response


@blueprint.get("/waiting")
def count_waiting() -> Response:
    """The other staff pages poll this, and so does an inbox in a hidden tab."""
    database = get_runtime().database
    record_heartbeat(database, get_current_staff().id)
    with database.read() as db:
        return Response(status=204, headers={"Chat-Waiting": str(inbox.count_waiting(db))})


def _load_list_context() -> dict[str, Any]:
    database = get_runtime().database
    record_heartbeat(database, get_current_staff().id)
    filters, is_index_complete = _parse_filters(), index_batch(database)
    with database.read() as db:
        ids, page_links = paginate(partial(_find_ids, db, filters), PAGE_SIZE)
        groups = _group_ids(db, filters, ids, is_first_page="Previous" not in page_links)
        return {
            "groups": {
                title: inbox.load_inbox_rows(db, ids) for title, ids in groups.items() if ids
            },
            "waiting_count": inbox.count_waiting(db),
            "filters": filters,
            "is_index_complete": is_index_complete,
            "is_email_query": is_email(filters.query),
            "page_links": page_links,
            "format_wait": _format_wait,
        }


def _find_ids(db: sa.Connection, filters: Filters, limit: int, offset: int) -> Sequence[str]:
    query, only, since, until = filters
    if filters == Filters(only=("waiting",)):
        return inbox.list_waiting_ids(db, limit, offset)
    if not (query or only):
        return inbox.list_recent_ids(db, since, until, limit=limit, offset=offset)
    terms = get_query_terms(query)
    if query and not terms:
        return []
    return search_conversations(db, {*terms, *only}, since, until, limit=limit, offset=offset)


def _group_ids(
    db: sa.Connection, filters: Filters, ids: Sequence[str], *, is_first_page: bool
) -> dict[str, Sequence[str]]:
    if filters.is_active:
        return {"Results": ids}
    if not is_first_page:
        return {"Earlier": ids}
    waiting, assigned = inbox.list_waiting_ids(db, PAGE_SIZE), inbox.list_assigned_ids(db)
    others = [id for id in ids if id not in waiting and id not in assigned]
    return {"Waiting for a person": waiting, "With staff": assigned, "Latest": others}


def _format_wait(since: float) -> str:
    minutes = int(time.time() - since) // 60
    if minutes < 60:
        return f"{minutes} min" if minutes > 0 else "under 1 min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // (24 * 60)} days"


def _parse_filters() -> Filters:
    """Abort with 400 for an invalid parameter."""
    query = request.args.get("q", "").strip()
    if len(query) > MAX_QUERY_CHARS:
        abort(400, f"Search for at most {MAX_QUERY_CHARS} characters.")
    only = tuple(name for name in FILTER_TERMS if name in request.args.getlist("only"))
    return Filters(query, only, _parse_midnight("from", 0), _parse_midnight("to", 1))


def _parse_midnight(parameter: str, day_offset: int) -> float | None:
    if not (text := request.args.get(parameter)):
        return None
    try:
        day = date.fromisoformat(text) + timedelta(day_offset)
    except ValueError, OverflowError:
        abort(400, "Write each date like 2027-01-31.")
    return datetime(day.year, day.month, day.day, tzinfo=_get_time_zone()).timestamp()


def _get_time_zone() -> tzinfo:
    """The page's script sends the browser's zone."""
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(request.args.get("zone", ""))
    return UTC
