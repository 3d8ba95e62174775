"""The lists of flagged answers, and the help answers that staff write for them."""

from functools import partial

from flask import Blueprint, Response, abort, redirect, request
from flask.typing import ResponseReturnValue

from chatapp.desk import flagged_answers
from chatapp.desk.audit_log import record_action
from chatapp.desk.flagged_answers import FlaggedAnswer, FlagKind
from chatapp.desk.indexer import index_batch
from chatapp.runtime import get_runtime
from chatapp.web.staff.authentication import get_current_staff
from chatapp.web.staff.pages import get_inbox_url, paginate, render_staff_page

LIST_TITLES: frozendict[FlagKind, str] = frozendict(
    {"unanswered": "Nothing was found", "unhelpful": "Rated not helpful"}
)
PREVIEW_SIZE, PAGE_SIZE = 10, 50

blueprint = Blueprint("help", __name__, url_prefix="/help")


@blueprint.get("")
def show_summary() -> Response:
    runtime = get_runtime()
    index_batch(runtime.database)
    with runtime.database.read() as db:
        lists = {
            kind: flagged_answers.list_unhandled(db, kind, PREVIEW_SIZE + 1) for kind in LIST_TITLES
        }
    return render_staff_page(
        "help.html",
        titles=LIST_TITLES,
        lists=lists,
        preview_size=PREVIEW_SIZE,
        answers=runtime.help.answers.all(),
        skipped=runtime.help.skipped(),
    )


@blueprint.get("/<any(unanswered, unhelpful):kind>")
def list_flagged_answers(kind: FlagKind) -> Response:
    with get_runtime().database.read() as db:
        rows, page_links = paginate(partial(flagged_answers.list_unhandled, db, kind), PAGE_SIZE)
    title = LIST_TITLES[kind]
    return render_staff_page("help_list.html", title=title, rows=rows, page_links=page_links)


@blueprint.post("/dismiss")
def dismiss_flagged_answer() -> ResponseReturnValue:
    if flagged := _find_flagged_answer():
        _record_edit("dismissed a question", flagged)
    path = f"/{flagged.kind}" if flagged and "whole" in request.form else ""
    return redirect(f"{get_inbox_url()}help{path}", 303)


@blueprint.get("/answers/new")
def show_new_answer_form() -> Response:
    flagged = _find_flagged_answer()
    return _render_form({"question": flagged.question if flagged else "", "text": ""})


@blueprint.get("/answers/<key>")
def show_edit_form(key: str) -> Response:
    return _render_form(get_runtime().help.answers.get(key) or abort(404, "It was removed."), key)


@blueprint.post("/answers/new")
@blueprint.post("/answers/<key>")
def save_answer(key: str | None = None) -> ResponseReturnValue:
    answers = get_runtime().help.answers
    fields = {name: request.form.get(name, "") for name in ("question", "text")}
    try:
        if key:
            answers.edit(key, **fields)
        else:
            answers.add(**fields)
    except ValueError as error:
        return _render_form(fields, key, str(error)), 400
    except KeyError:
        return _render_form(fields, None, "Someone has removed it. Save again to add it back."), 409
    _record_edit("edited a help answer" if key else "wrote a help answer", _find_flagged_answer())
    return redirect(f"{get_inbox_url()}help#answers", 303)


@blueprint.post("/answers/<key>/remove")
def remove_answer(key: str) -> ResponseReturnValue:
    answers = get_runtime().help.answers
    if answers.get(key):
        answers.remove(key)
        _record_edit("removed a help answer", None)
    return redirect(f"{get_inbox_url()}help#answers", 303)


def _render_form(answer: object, key: str | None = None, error: str = "") -> Response:
    flagged = _find_flagged_answer()
    return render_staff_page(
        "help_answer.html", answer=answer, key=key, error=error, flagged=flagged
    )


def _find_flagged_answer() -> FlaggedAnswer | None:
    """Return the one that the `for` parameter names, unless its conversation was deleted."""
    if not (key := request.values.get("for", "")).replace("-", "").isalnum():
        return None
    with get_runtime().database.read() as db:
        return flagged_answers.find_flagged_answer(db, key)


def _record_edit(action: str, handled: FlaggedAnswer | None) -> None:
    with get_runtime().database.write() as db:
        if handled:
            flagged_answers.mark_handled(db, handled)
        record_action(db, get_current_staff(), action, handled.conversation_id if handled else None)
