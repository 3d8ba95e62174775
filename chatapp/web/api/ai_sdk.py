"""The JSON API's endpoints for `useChat` of Vercel's AI SDK."""

from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, Literal

from flask import Blueprint, Response, request
from pydantic import Field

from chatapp.agent import answers
from chatapp.conversations import lifecycle, queries, ratings
from chatapp.conversations.conversation import ConversationUpdate
from chatapp.conversations.messages import Question, find_last_answer
from chatapp.conversations.participants import Principal
from chatapp.conversations.photos import prepare_photos
from chatapp.errors import RequestError
from chatapp.runtime import get_runtime
from chatapp.web import schemas
from chatapp.web.api import responses
from chatapp.web.api.formats import AiSdkFormat
from chatapp.web.authentication import authenticate_api_request
from chatapp.web.request_bodies import accepts_photos, decode_data_url, receive_upload
from chatapp.web.schemas import Id, Schema
from chatapp.web.tokens import compute_keyed_hash

blueprint = Blueprint("ai_sdk", __name__, url_prefix="/ai-sdk")


class UiApproval(Schema):
    approved: bool | None = None


class UiPart(Schema):
    """It has the fields of all the part types that we read."""

    type: str
    text: str = ""
    url: str = ""
    tool_call_id: Id | None = None
    state: str | None = None
    approval: UiApproval | None = None
    output: Any = None
    error_text: str | None = None


class UiMessage(Schema):
    id: Id
    role: Literal["user", "assistant"]
    parts: list[UiPart]


class UiRequest(Schema):
    id: Id
    messages: list[Any] = Field(min_length=1)  # Only the last is read: the server has the history.
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None


@blueprint.post("")
@accepts_photos("json")
def send_message() -> Response:
    runtime, principal = get_runtime(), authenticate_api_request()
    with receive_upload(principal):
        body = schemas.parse_json(UiRequest)
        id = _resolve_chat_id(principal, body.id)
        message = schemas.validate_data(UiMessage, body.messages[-1])
        files = [decode_data_url(part.url) for part in message.parts if part.type == "file"]
        jpegs = prepare_photos(runtime.database, runtime.settings, principal, files)
    if message.role == "assistant":
        decisions = _extract_decisions(message, _read_last_answer(principal, id))
        return responses.resume_and_stream(principal, AiSdkFormat, id, decisions)
    # Regenerating a message that never reached the server sends it.
    last = _read_last_answer(principal, id) if body.trigger == "regenerate-message" else None
    if last and last.messages[0].id == message.id:
        update = answers.retry_answer(runtime, principal, id)
        return responses.stream_answer(principal, AiSdkFormat, update)

    text = "\n\n".join(part.text for part in message.parts if part.type == "text")
    update = answers.ask_question(
        runtime, principal, id, text, message.id, create=True, photos=jpegs
    )
    question = next(stored for stored in update.messages if isinstance(stored, Question))
    if question.text != text or len(question.photos) != len(jpegs):
        raise RequestError("no_edits")
    has_responder = find_last_answer(update.messages) or update.conversation.status == "assigned"
    if last and (question.number < last.messages[0].number or not has_responder):
        raise RequestError("nothing_to_retry")
    return responses.stream_reply(principal, AiSdkFormat, update)


@blueprint.get("/<path:chat_id>/stream")
def watch_answer(chat_id: str) -> Response:
    principal = authenticate_api_request()
    update = _read_last_answer(principal, _resolve_chat_id(principal, chat_id))
    if update and (response := responses.stream_missed_replies(principal, AiSdkFormat, update)):
        return response
    if not update or not (update.conversation.lease or request.args.get("latest") == "1"):
        return Response(status=204)
    return responses.stream_answer(principal, AiSdkFormat, update)


@blueprint.post("/<path:chat_id>/stop")
def stop_answer(chat_id: str) -> Response:
    principal = authenticate_api_request()
    with suppress(RequestError):
        answers.stop_answer(get_runtime(), principal, _resolve_chat_id(principal, chat_id))
    return Response(status=204)


@blueprint.post("/<path:chat_id>/messages/<answer_id>/rating")
def rate_answer(chat_id: str, answer_id: str) -> Response:
    runtime, principal = get_runtime(), authenticate_api_request()
    body, id = schemas.parse_json(schemas.RatingBody), _resolve_chat_id(principal, chat_id)
    with runtime.database.write() as db:
        ratings.rate_answer(
            db, runtime.settings, principal, id, answer_id, body.helpful, body.comment
        )
    return Response(status=204)


@blueprint.delete("/<path:chat_id>")
def delete_chat(chat_id: str) -> Response:
    runtime, principal = get_runtime(), authenticate_api_request()
    lifecycle.delete_conversation(runtime, principal, _resolve_chat_id(principal, chat_id))
    # A customer has several with one chat id if some were transferred from a guest.
    with suppress(RequestError):  # Raised once none is left.
        while True:
            lifecycle.delete_conversation(runtime, principal, _resolve_chat_id(principal, chat_id))
    return Response(status=204)


@blueprint.after_request
def add_protocol_header(response: Response) -> Response:
    if response.is_streamed:
        response.headers["x-vercel-ai-ui-message-stream"] = "v1"
    return response


def _resolve_chat_id(principal: Principal, chat_id: str) -> str:
    """Return the id of the principal's conversation for `chat_id`, whether or not it exists yet.

    Clients choose `chat_id`, so it is not unique. The first half of our id derives from it alone,
    so that a guest's conversation is still found after they sign in.
    """
    runtime = get_runtime()
    prefix = compute_keyed_hash(runtime, "ai-sdk", chat_id)[:12]
    hash_for_owner = partial(compute_keyed_hash, runtime, "ai-sdk", principal.owner, chat_id)
    format_001_id = hash_for_owner()
    # The first candidate is in use if this guest's earlier conversation was transferred.
    candidates = (prefix + hash_for_owner(str(index))[:12] for index in count())
    with runtime.database.read() as db:
        existing_id = queries.find_latest_id(db, principal.owner, prefix, format_001_id)
        return existing_id or next(id for id in candidates if not queries.find_conversation(db, id))


def _read_last_answer(principal: Principal, id: str) -> ConversationUpdate | None:
    with suppress(RequestError):  # The conversation does not exist before its first message.
        update = lifecycle.read_last_answer(get_runtime().database, principal, id)
        return update if update.messages else None
    return None


def _extract_decisions(message: UiMessage, last: ConversationUpdate | None) -> schemas.ResumeBody:
    """The client resends every part, so take only those for calls that are still open."""
    if last and last.conversation.status == "assigned":
        raise RequestError("held", last.conversation.staff_name or "")
    answer = find_last_answer(last.messages) if last else None
    awaiting = {call.id: call.awaiting for call in answer.open_calls} if answer else {}
    body = schemas.ResumeBody()
    for part in message.parts:
        id = part.tool_call_id or ""
        if awaiting.get(id) == "approval" and part.state == "approval-responded" and part.approval:
            (body.approved if part.approval.approved else body.rejected).append(id)
        elif awaiting.get(id) == "client" and part.state in ("output-available", "output-error"):
            result = {"toolCallId": id, "result": part.output, "error": part.error_text}
            body.client_tool_results.append(schemas.ClientToolResult.model_validate(result))
    if body == schemas.ResumeBody():
        raise RequestError("not_waiting", "this message")
    return body
