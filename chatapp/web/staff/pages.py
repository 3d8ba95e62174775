"""Rendering and pagination for all staff pages."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlencode

from flask import Response, g, request
from markupsafe import Markup

from chatapp import markdown
from chatapp.locales import Translator
from chatapp.runtime import get_runtime
from chatapp.web.view import View, get_chat_url

MAX_PAGE_NUMBER = 100


def get_staff_translator() -> Translator:
    """The staff pages are in English, whatever the browser prefers."""
    return get_runtime().languages.get_translator("en")


def get_inbox_url(*, external: bool = False) -> str:
    """Return the inbox's URL, which prefixes all other staff pages."""
    return f"{get_chat_url(external=external)}staff/"


def render_staff_page(template: str, **context: Any) -> Response:
    defaults = {
        "staff": g.get("chatapp_staff"),
        "inbox_url": get_inbox_url(),
        "can_sign_out": not get_runtime().identify_staff,
        "strip_markdown": _strip_markdown,
    }
    view = View(get_staff_translator())
    return Response(view.render_template(f"chatapp/staff/{template}", defaults, **context))


def render_notice(status: int, title: str, text: str) -> Response:
    response = render_staff_page("notice.html", title=title, text=text)
    response.status_code = status
    return response


def paginate[T](
    fetch_rows: Callable[[int, int], Sequence[T]], page_size: int
) -> tuple[Sequence[T], dict[str, str]]:
    """Return the rows for the `page` parameter, and the links to the adjacent pages by label.

    `fetch_rows` takes a limit and an offset.
    """
    number = min(max(request.args.get("page", 1, type=int), 1), MAX_PAGE_NUMBER)
    rows = fetch_rows(page_size + 1, (number - 1) * page_size)
    query = request.args.to_dict(flat=False)
    adjacent = {"Previous": number - 1, "Next": number + 1 if len(rows) > page_size else 0}
    return rows[:page_size], {
        label: f"?{urlencode(query | {'page': [page]}, doseq=True)}"
        for label, page in adjacent.items()
        if 1 <= page <= MAX_PAGE_NUMBER
    }


def _strip_markdown(excerpt: str) -> str:
    return Markup(markdown.render(excerpt, cut=True, copy_label="")).striptags()
