"""The staff's page of one conversation.

It uses the same scripts as the customer's page: each request has a cursor, and the response streams
patches from there. Without scripts, a form redirects to the full page.
"""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, redirect, request
from flask.typing import ResponseReturnValue

from chatapp.conversations import message_log
from chatapp.conversations.conversation import ConversationUpdate
from chatapp.conversations.participants import Principal, RequestMetadata
from chatapp.conversations.photos import get_photo
from chatapp.conversations.queries import get_conversation
from chatapp.desk import assignments
from chatapp.desk.presence import record_heartbeat
from chatapp.runtime import get_runtime
from chatapp.web.customer.responses import MESSAGES_PER_PAGE
from chatapp.web.errors import HANDLED_ERRORS, report_error
from chatapp.web.forms import derive_message_id, get_cursor, get_earlier_page_end, get_field
from chatapp.web.headers import is_script_request
from chatapp.web.pages import create_photo_response
from chatapp.web.sse import create_stream_response
from chatapp.web.staff.authentication import get_current_staff
from chatapp.web.staff.pages import get_inbox_url, render_staff_page
from chatapp.web.staff.view import TEMPLATE_DIRECTORY, StaffPatchWriter, StaffView

blueprint = Blueprint("conversation", __name__)


@blueprint.get("/c/<id>")
def show_conversation(id: str) -> Response:
    record_heartbeat(get_runtime().database, get_current_staff().id)
    return _render_full_page(id)


@blueprint.get("/c/<id>/news")
def stream_updates(id: str) -> Response:
    runtime, staff, version = get_runtime(), get_current_staff(), get_cursor().version
    with runtime.database.read() as db:
        conversation = get_conversation(db, id)
        update = ConversationUpdate(
            conversation, message_log.load_changes(db, conversation, version)
        )
    principal = Principal(f"staff:{staff.id}", RequestMetadata(f"staff at {staff.id}"))
    if not (once := "once" in request.args) and request.method == "GET":
        # There is no check per conversation, or a customer's streams could lock staff out.
        runtime.subscribers.check_capacity(principal)
    writer = StaffPatchWriter(StaffView(id), version, once=once)
    return create_stream_response(principal, update, writer, compress=True)


@blueprint.get("/c/<id>/earlier")
def show_earlier_messages(id: str) -> str:
    context = _load_messages(id, get_earlier_page_end())
    template = f"{TEMPLATE_DIRECTORY}/earlier.html"
    return StaffView(id).render_partial("#earlier", "outerHTML", template, **context)


@blueprint.post("/c/<id>/take-over")
def take_over(id: str) -> ResponseReturnValue:
    runtime, staff, colleague = get_runtime(), get_current_staff(), get_field("instead_of")
    return _run_action(
        id, lambda: assignments.take_over_conversation(runtime, staff, id, colleague)
    )


@blueprint.post("/c/<id>/reply")
def send_reply(id: str) -> ResponseReturnValue:
    runtime, staff, text = get_runtime(), get_current_staff(), get_field("text")
    reply_id = derive_message_id(get_field("id"), text)
    return _run_action(id, lambda: assignments.send_reply(runtime, staff, id, text, reply_id))


@blueprint.post("/c/<id>/hand-back")
def hand_back(id: str) -> ResponseReturnValue:
    database, staff = get_runtime().database, get_current_staff()
    return _run_action(id, lambda: assignments.hand_back_conversation(database, staff, id))


@blueprint.post("/c/<id>/keep")
def renew_assignment(id: str) -> str:
    database, staff = get_runtime().database, get_current_staff()
    record_heartbeat(database, staff.id)
    return str(assignments.renew_assignment(database, staff, id))


@blueprint.get("/photos/<id>")
def serve_photo(id: str) -> Response:
    with get_runtime().database.read() as db:
        return create_photo_response(get_photo(db, id, None))


def _run_action(id: str, action: Callable[[], None]) -> ResponseReturnValue:
    """Run `action` and update the page, or else display its error and keep the draft."""
    try:
        action()
    except HANDLED_ERRORS as error:
        view = StaffView(id)
        _, notice, status, headers = report_error(error, view.translator)
        if not is_script_request():
            return _render_full_page(id, notice=notice, draft=get_field("text")), status, headers
        html = view.render_partial("#notice", "innerHTML", "chatapp/notice.html", notice=notice)
        return html, status, headers
    return stream_updates(id) if is_script_request() else redirect(f"{get_inbox_url()}c/{id}", 303)


def _render_full_page(id: str, **context: Any) -> Response:
    view = StaffView(id)
    context |= _load_messages(id, message_log.MAX_MESSAGE_NUMBER)
    conversation = context["update"].conversation
    cursor, details = view.build_cursor(conversation), view.render_details(conversation)
    return render_staff_page(
        "conversation.html", view=view, cursor=cursor, details=details, **context
    )


def _load_messages(id: str, last: int) -> dict[str, Any]:
    with get_runtime().database.read() as db:
        conversation = get_conversation(db, id)
        messages = message_log.load_messages(db, id, last=last, limit=MESSAGES_PER_PAGE + 1)
    update = ConversationUpdate(conversation, messages[-MESSAGES_PER_PAGE:])
    return {"update": update, "has_earlier": len(messages) > MESSAGES_PER_PAGE}
