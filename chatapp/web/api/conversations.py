"""The JSON API's endpoints for visitors and conversations."""

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue
from msgspec import Raw, json

from chatapp.agent import answers
from chatapp.conversations import lifecycle, photos, ratings
from chatapp.conversations.message_log import MAX_MESSAGE_NUMBER
from chatapp.conversations.messages import find_last_answer
from chatapp.conversations.participants import Principal
from chatapp.conversations.queries import generate_id
from chatapp.conversations.serialization import serialize_messages
from chatapp.errors import RequestError
from chatapp.limits.throttle import HEAVY_BYTES
from chatapp.runtime import get_runtime
from chatapp.web import schemas
from chatapp.web.api import responses
from chatapp.web.api.formats import FORMATS, StreamFormat
from chatapp.web.api.formats.encoder import parse_event_id
from chatapp.web.authentication import authenticate_api_request, issue_visitor_token
from chatapp.web.forms import parse_store_page
from chatapp.web.headers import get_translator
from chatapp.web.ip_addresses import get_client_ip
from chatapp.web.pages import create_photo_response
from chatapp.web.request_bodies import accepts_photos, decode_data_url, receive_upload
from chatapp.web.schemas import parse_json

MESSAGE_BATCH_SIZE = 50

blueprint = Blueprint("conversations", __name__)


@blueprint.post("/visitors")
def create_visitor() -> ResponseReturnValue:
    return {"token": issue_visitor_token(parse_json(schemas.VisitorBody).identity)}


@blueprint.post("/conversations")
def create_conversation() -> ResponseReturnValue:
    runtime, principal = get_runtime(), _authenticate_empty_request()
    with runtime.database.write() as db:
        return {"id": lifecycle.create_conversation(db, runtime.settings, principal)}, 201


@blueprint.get("/conversations/<id>")
def get_conversation(id: str) -> Response:
    runtime, principal, translator = get_runtime(), authenticate_api_request(), get_translator()
    encoded: list[Raw] = []
    last = MAX_MESSAGE_NUMBER
    while True:  # Newest batch first, yielding the CPU after each large one.
        update = lifecycle.read_conversation(
            runtime.database, principal, id, last=last, limit=MESSAGE_BATCH_SIZE
        )
        responses.confirm_staff_replies(principal, update)
        batch = [Raw(json.encode(item)) for item in serialize_messages(update.messages, translator)]
        encoded[:0] = batch
        is_full = len(update.messages) == MESSAGE_BATCH_SIZE
        if is_full or sum(map(len, batch)) >= HEAVY_BYTES:
            runtime.cpu_throttle.penalize(get_client_ip())
        if not is_full:
            break
        last = update.messages[0].number - 1
    body: dict[str, object] = {"id": id, "messages": encoded}
    if update.conversation.status == "assigned":
        body["staff"] = {"name": update.conversation.staff_name}
    return Response(json.encode(body), content_type="application/json")


@blueprint.delete("/conversations/<id>")
def delete_conversation(id: str) -> ResponseReturnValue:
    lifecycle.delete_conversation(get_runtime(), authenticate_api_request(), id)
    return "", 204


@blueprint.post("/conversations/<id>/messages")
@accepts_photos("json")
def ask_question(id: str) -> Response:
    runtime, principal, format = get_runtime(), authenticate_api_request(), _get_format()
    with receive_upload(principal):
        body = parse_json(schemas.QuestionBody)
        files = list(map(decode_data_url, body.photos))
        jpegs = photos.prepare_photos(runtime.database, runtime.settings, principal, files)
    if body.page:
        principal = principal.with_page(parse_store_page(body.page.url, body.page.title))
    question_id = body.id or generate_id()
    update = answers.ask_question(runtime, principal, id, body.text, question_id, photos=jpegs)
    return responses.stream_reply(principal, format, update)


@blueprint.post("/conversations/<id>/messages/<answer_id>/rating")
def rate_answer(id: str, answer_id: str) -> ResponseReturnValue:
    runtime, principal = get_runtime(), authenticate_api_request()
    body = parse_json(schemas.RatingBody)
    with runtime.database.write() as db:
        ratings.rate_answer(
            db, runtime.settings, principal, id, answer_id, body.helpful, body.comment
        )
    return "", 204


@blueprint.get("/photos/<id>")
def serve_photo(id: str) -> Response:
    owner = authenticate_api_request().owner
    with get_runtime().database.read() as db:
        return create_photo_response(photos.get_photo(db, id, owner))


@blueprint.get("/conversations/<id>/stream")
def watch_answer(id: str) -> Response:
    principal, format = authenticate_api_request(), _get_format()
    update = lifecycle.read_last_answer(get_runtime().database, principal, id)
    answer, event_id = find_last_answer(update.messages), request.headers.get("Last-Event-ID")
    if answer and event_id and (position := parse_event_id(event_id, answer)):
        return responses.stream_answer(principal, format, update, position, send_opening=False)
    if response := responses.stream_missed_replies(principal, format, update):
        return response
    # An answer from before a takeover does not answer the customer's later messages.
    if not answer or answer.started.turn < update.conversation.question_count:
        return Response(status=204)
    update = update._replace(messages=[answer.displayed_attempt])
    return responses.stream_answer(principal, format, update)


@blueprint.post("/conversations/<id>/stop")
def stop_answer(id: str) -> ResponseReturnValue:
    answers.stop_answer(get_runtime(), _authenticate_empty_request(), id)
    return "", 204


@blueprint.post("/conversations/<id>/retry")
def retry_answer(id: str) -> Response:
    principal, format = _authenticate_empty_request(), _get_format()
    update = answers.retry_answer(get_runtime(), principal, id)
    return responses.stream_answer(principal, format, update)


@blueprint.post("/conversations/<id>/resume")
def resume_answer(id: str) -> Response:
    principal, format = authenticate_api_request(), _get_format()
    return responses.resume_and_stream(principal, format, id, parse_json(schemas.ResumeBody))


def _authenticate_empty_request() -> Principal:
    """Also reject a body that is not a JSON object."""
    principal = authenticate_api_request()
    parse_json(schemas.Schema)
    return principal


def _get_format() -> type[StreamFormat]:
    if format := FORMATS.get(request.args.get("protocol", "agent")):
        return format
    raise RequestError("bad_request", f"protocol must be one of: {', '.join(FORMATS)}")
