"""The responses that bring the customer's page up to date.

The page sends its cursor with every request. A script gets the patches from there, as a stream that
lasts while updates are expected. A browser without scripts is redirected to the full page.
"""

from functools import partial
from typing import Any

from flask import Response, redirect, request
from flask.typing import ResponseReturnValue

from chatapp.conversations.conversation import Conversation, ConversationUpdate
from chatapp.conversations.lifecycle import read_changes, read_conversation
from chatapp.conversations.participants import Principal
from chatapp.errors import RequestError
from chatapp.markdown import Patch
from chatapp.runtime import get_runtime
from chatapp.web.authentication import authenticate_page_request
from chatapp.web.forms import Cursor, get_cursor, get_field, parse_store_page
from chatapp.web.headers import is_script_request
from chatapp.web.pages import render_chat_page
from chatapp.web.patches import DONE_EVENT, PatchWriter, format_event
from chatapp.web.sse import create_stream_response
from chatapp.web.tokens import compute_keyed_hash
from chatapp.web.view import View

MESSAGES_PER_PAGE = 50


def authenticate_form() -> Principal:
    """Return the form's sender. Raise `RequestError` if its page displays someone else's chat."""
    principal, displayed = authenticate_page_request(), get_cursor().visitor
    has_signed_in = displayed.startswith("guest-") and principal.metadata.customer
    if displayed and displayed != _get_visitor_id(principal) and not has_signed_in:
        raise RequestError("expired" if displayed.startswith("customer-") else "not_found")
    return principal.with_page(parse_store_page(get_field("page_url"), get_field("page_title")))


def get_displayed_conversation_id() -> str | None:
    """Return None for an empty page, which means the principal's current conversation."""
    return get_cursor().conversation_id or None


def render_full_page(principal: Principal | None, **context: Any) -> Response:
    """Without a `principal`, the page has no messages and needs no database."""
    return render_chat_page(**(_load_chat_context(principal) if principal else {}) | context)


def stream_changes(
    principal: Principal, update: ConversationUpdate | None = None
) -> ResponseReturnValue:
    """Respond to a successful form. An `update` that starts at the cursor saves a query."""
    if not is_script_request():
        return redirect_to_page()
    view, cursor, visitor = View(), get_cursor(), _get_visitor_id(principal)
    if cursor.visitor not in ("", visitor):
        return _render_again(principal, view, "#chat", "chatapp/chat.html")
    if not (update and _starts_at_cursor(update, cursor)):
        _, id, version = cursor
        update = read_changes(view.runtime.database, principal, id, version, MESSAGES_PER_PAGE)
        if not update:
            return _render_again(principal, view, "#messages", "chatapp/messages.html")
    return _stream_patches(principal, visitor, view, update, cursor.version, [])


def render_partial(target: str, swap: str, template: str, **context: Any) -> ResponseReturnValue:
    """Replace one element, and leave the messages and their stream alone."""
    if not is_script_request():
        return redirect_to_page()
    return View().render_partial(target, swap, template, **context)


def respond_unchanged() -> ResponseReturnValue:
    return "" if is_script_request() else redirect_to_page()


def redirect_to_page(path: str = "") -> ResponseReturnValue:
    return redirect(View().url(path), 303)


def _render_again(principal: Principal, view: View, target: str, template: str) -> Response:
    """Replace `target` entirely, for a page that is far behind or displays another chat."""
    context = _load_chat_context(principal)
    update, cursor = context["update"], context["cursor"]
    if not update and cursor == get_cursor():  # It was empty, and still is.
        return Response(DONE_EVENT, content_type="text/event-stream")
    patches = [
        Patch(target, "outerHTML", view.render_template(template, **context)),
        view.render_escalation_status(update.conversation if update else None),
    ]
    if not update:
        text = f"id: {cursor}\n{format_event(patches)}{DONE_EVENT}"
        return Response(text, content_type="text/event-stream")
    running = update._replace(messages=list(filter(update.is_running, update.messages)))
    return _stream_patches(principal, cursor.visitor, view, running, cursor.version, patches)


def _stream_patches(
    principal: Principal,
    visitor: str,
    view: View,
    update: ConversationUpdate,
    version: int,
    initial_patches: list[Patch],
) -> Response:
    conversation, once = update.conversation, "once" in request.args
    if conversation.expects_updates and not once:
        is_sender = request.method == "POST"
        view.runtime.subscribers.check_subscription(principal, conversation.id, is_sender=is_sender)
    build_cursor = partial(_build_cursor, principal.owner, visitor)
    writer = PatchWriter(view, version, build_cursor, initial_patches, once=once)
    return create_stream_response(principal, update, writer, compress=True)


def _build_cursor(owner: str, visitor: str, conversation: Conversation) -> Cursor | None:
    is_displayed = conversation.owner == owner and conversation.is_current
    return Cursor(visitor, conversation.id, conversation.version) if is_displayed else None


def _load_chat_context(principal: Principal) -> dict[str, Any]:
    visitor = _get_visitor_id(principal)
    try:
        update = read_conversation(get_runtime().database, principal, None, limit=MESSAGES_PER_PAGE)
        cursor = Cursor(visitor, update.conversation.id, update.conversation.version)
    except RequestError:
        update, cursor = None, Cursor(visitor)
    return {"update": update, "cursor": cursor, "customer": principal.metadata.customer}


def _get_visitor_id(principal: Principal) -> str:
    kind = "customer" if principal.metadata.customer else "guest"
    return f"{kind}-{compute_keyed_hash(get_runtime(), 'visitor', principal.owner)[:12]}"


def _starts_at_cursor(update: ConversationUpdate, cursor: Cursor) -> bool:
    is_same = cursor.conversation_id == update.conversation.id or cursor[1:] == ("", 0)
    return is_same and update.base_version == cursor.version
