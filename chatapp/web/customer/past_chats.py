"""Earlier messages, and switching between a customer's conversations."""

from contextlib import suppress

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from chatapp.conversations import lifecycle, queries
from chatapp.errors import RequestError
from chatapp.runtime import get_runtime
from chatapp.web.customer import responses
from chatapp.web.customer.responses import MESSAGES_PER_PAGE, authenticate_form
from chatapp.web.forms import get_earlier_page_end
from chatapp.web.headers import is_script_request

CHATS_PER_PAGE = 50

blueprint = Blueprint("past_chats", __name__)


@blueprint.get("/earlier")
def show_earlier_messages() -> ResponseReturnValue:
    principal, id = authenticate_form(), responses.get_displayed_conversation_id()
    update = lifecycle.read_conversation(
        get_runtime().database, principal, id, last=get_earlier_page_end(), limit=MESSAGES_PER_PAGE
    )
    if not is_script_request():
        return responses.render_full_page(principal, update=update, is_earlier_page=True)
    return responses.render_partial("#earlier", "outerHTML", "chatapp/earlier.html", update=update)


@blueprint.post("/new")
def start_new_chat() -> ResponseReturnValue:
    lifecycle.leave_conversation(get_runtime(), principal := authenticate_form())
    return responses.stream_changes(principal)


@blueprint.get("/chats")
def list_chats() -> ResponseReturnValue:
    principal, before = authenticate_form(), request.args.get("before", type=float)
    with get_runtime().database.read() as db:
        chats = queries.list_conversations(
            db, principal.owner, CHATS_PER_PAGE + 1, before=before, exclude_empty=True
        )
    context = {"chats": chats[:CHATS_PER_PAGE], "has_more_chats": len(chats) > CHATS_PER_PAGE}
    if not is_script_request():
        return responses.render_full_page(principal, **context)
    return responses.render_partial("#panel", "innerHTML", "chatapp/past_chats.html", **context)


@blueprint.post("/chats/<id>/open")
def open_chat(id: str) -> ResponseReturnValue:
    principal = authenticate_form()
    with get_runtime().database.write() as db:
        conversation = queries.get_owned_conversation(db, principal, id, lock=True)
        queries.set_current_conversation(db, conversation)
    return responses.stream_changes(principal)


@blueprint.post("/chats/<id>/delete")
def delete_chat(id: str) -> ResponseReturnValue:
    principal = authenticate_form()
    with suppress(RequestError):  # It is already deleted, or not theirs. Either way it is unlisted.
        lifecycle.delete_conversation(get_runtime(), principal, id)
    return list_chats() if is_script_request() else responses.redirect_to_page("chats")
