"""Exporting and deleting one conversation, or all that contain an email address."""

from collections.abc import Iterator

from flask import Blueprint, Response, abort, request

from chatapp.concurrency import yield_control
from chatapp.conversations.queries import get_conversation
from chatapp.conversations.text import is_email
from chatapp.desk import personal_data
from chatapp.desk.audit_log import record_action
from chatapp.desk.export import export_conversation
from chatapp.desk.inbox import load_inbox_rows
from chatapp.runtime import get_runtime
from chatapp.web.staff.authentication import get_current_staff
from chatapp.web.staff.pages import get_staff_translator, render_notice, render_staff_page

MAX_SELECTED_CONVERSATIONS = 500

blueprint = Blueprint("personal_data", __name__)


@blueprint.get("/data")
def select_by_email() -> Response:
    if not is_email(email := request.args.get("email", "")):
        abort(400, "Give a whole email address.")
    with get_runtime().database.read() as db:
        owned, uncertain = personal_data.find_by_email(db, email)
    return _render_selection(owned + uncertain, uncertain=uncertain, email=email)


@blueprint.get("/data/<id>")
def select_by_id(id: str) -> Response:
    with get_runtime().database.read() as db:
        get_conversation(db, id)
    return _render_selection([id], uncertain=[])


@blueprint.post("/data/export")
def export_conversations() -> Response:
    database, ids, translator = get_runtime().database, _get_selected_ids(), get_staff_translator()
    with database.write() as db:
        for id in ids:
            record_action(db, get_current_staff(), "exported", id)

    def generate_lines() -> Iterator[str]:
        for id in ids:
            with database.read() as db:
                line = export_conversation(db, id, translator)
            yield f"{line}\n"
            yield_control()

    headers = {"Content-Disposition": 'attachment; filename="conversations.jsonl"'}
    return Response(generate_lines(), mimetype="application/x-ndjson", headers=headers)


@blueprint.post("/data/delete")
def delete_conversations() -> Response:
    if "sure" not in request.form:
        abort(400, "Tick the box that confirms the deletion.")
    for id in (ids := _get_selected_ids()):
        with get_runtime().database.write() as db:
            personal_data.erase_conversation(db, get_current_staff(), id)
        yield_control()
    subject = "1 conversation is" if len(ids) == 1 else f"{len(ids)} conversations are"
    return render_notice(200, "Deleted", f"{subject} gone for good.")


def _get_selected_ids() -> list[str]:
    """The form lists each id, so that nothing is deleted that staff have not seen."""
    ids = list(dict.fromkeys(request.form.getlist("id")))
    if not (0 < len(ids) <= MAX_SELECTED_CONVERSATIONS and all(map(str.isalnum, ids))):
        abort(400, f"Tick between 1 and {MAX_SELECTED_CONVERSATIONS} conversations.")
    with get_runtime().database.read() as db:
        ids = [id for id in ids if personal_data.has_stored_data(db, id)]
    return ids or abort(404, "Those conversations have already been deleted.")


def _render_selection(ids: list[str], **context: object) -> Response:
    listed_ids = ids[:MAX_SELECTED_CONVERSATIONS]
    with get_runtime().database.read() as db:
        by_id = {row.conversation.id: row for row in load_inbox_rows(db, listed_ids)}
    rows = {id: by_id.get(id) for id in listed_ids}
    return render_staff_page("personal_data.html", rows=rows, total=len(ids), **context)
