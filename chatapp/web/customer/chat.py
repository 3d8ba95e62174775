"""The chat page, and the forms with which a customer asks, approves, stops and rates."""

from contextlib import suppress

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue
from msgspec import json

from chatapp.agent import answers
from chatapp.conversations import photos, ratings
from chatapp.errors import RequestError
from chatapp.runtime import get_runtime
from chatapp.web import schemas
from chatapp.web.assets import minify_module
from chatapp.web.authentication import authenticate_page_request, create_guest, update_guest_cookie
from chatapp.web.customer.responses import (
    authenticate_form,
    get_displayed_conversation_id,
    render_full_page,
    respond_unchanged,
    stream_changes,
)
from chatapp.web.forms import derive_message_id, get_cursor, get_field
from chatapp.web.headers import get_translator
from chatapp.web.pages import create_photo_response
from chatapp.web.request_bodies import accepts_photos, receive_upload
from chatapp.web.view import get_chat_url

blueprint = Blueprint("chat", __name__)


@blueprint.get("/")
def show_chat() -> Response:
    try:
        principal = authenticate_page_request()
    except RequestError:
        principal = create_guest()
    response = render_full_page(principal)
    update_guest_cookie(response, principal, get_chat_url())
    return response


@blueprint.get("/news")
def stream_updates() -> ResponseReturnValue:
    return stream_changes(authenticate_page_request())


@blueprint.post("/ask")
@accepts_photos("form")
def ask_question() -> ResponseReturnValue:
    runtime = get_runtime()
    with receive_upload(authenticate_page_request()):
        principal, text = authenticate_form(), get_field("text")
        # A browser sends a file without a name if none was chosen.
        files = [file.read() for file in request.files.getlist("photos") if file.filename]
        jpegs = photos.prepare_photos(runtime.database, runtime.settings, principal, files)
    id = derive_message_id(get_field("id"), text, *jpegs)
    update = answers.ask_question(runtime, principal, None, text, id, photos=jpegs)
    return stream_changes(principal, update)


@blueprint.post("/retry")
def retry_answer() -> ResponseReturnValue:
    principal, key = authenticate_form(), get_field("key")
    try:
        answers.retry_answer(get_runtime(), principal, None, lambda last: last.attempt_key == key)
    except RequestError as error:
        if error.code != "nothing_to_retry":  # It was submitted twice, or the page is stale.
            raise
    return stream_changes(principal)


@blueprint.post("/resume")
def submit_decisions() -> ResponseReturnValue:
    principal, id = authenticate_form(), get_displayed_conversation_id()
    approved, rejected = request.form.getlist("approved"), request.form.getlist("rejected")
    answers.submit_decisions(get_runtime(), principal, id, approved, rejected)
    return stream_changes(principal)


@blueprint.post("/claim")
def claim_client_call() -> ResponseReturnValue:
    principal, id = authenticate_form(), get_displayed_conversation_id()
    with get_runtime().database.write() as db:
        answers.claim_client_call(db, principal, id, get_field("call"), get_field("tab")[:64])
    return respond_unchanged()


@blueprint.post("/result/<id>/<int(max=1000000000):number>")
def submit_client_result(id: str, number: int) -> ResponseReturnValue:
    principal = authenticate_form()
    result = schemas.parse_json(schemas.ClientToolResult, get_field("result"))
    answers.submit_client_result(get_runtime(), principal, id, number, result.to_event())
    return stream_changes(principal)


@blueprint.post("/stop")
def stop_answer() -> ResponseReturnValue:
    principal, (_, id, version) = authenticate_form(), get_cursor()
    with suppress(RequestError):  # It stops only an answer that this page has seen.
        answers.stop_answer(get_runtime(), principal, id, lambda answer: answer.number <= version)
    return respond_unchanged()


@blueprint.post("/rate/<id>-<int:attempt>")
def rate_answer(id: str, attempt: int) -> ResponseReturnValue:
    runtime, principal = get_runtime(), authenticate_form()
    if get_field("helpful") not in ("yes", "no"):
        raise RequestError("bad_request", "helpful must be yes or no")
    helpful = get_field("helpful") == "yes"
    comment = get_field("comment") if "comment" in request.form else None
    with runtime.database.write() as db:
        ratings.rate_answer(db, runtime.settings, principal, None, id, helpful, comment, attempt)
    return stream_changes(principal)


@blueprint.get("/photos/<id>")
def serve_photo(id: str) -> Response:
    owner = authenticate_page_request().owner
    with get_runtime().database.read() as db:
        return create_photo_response(photos.get_photo(db, id, owner))


@blueprint.get("/photos.js")
def serve_photo_script() -> Response:
    """The page imports this when the first photo is chosen."""
    translate = get_translator()
    config = {
        "maxCount": photos.MAX_PHOTOS_PER_MESSAGE,
        "maxBytes": photos.MAX_PHOTO_BYTES,
        "remove": translate("remove_photo"),
        "tooMany": translate("too_many_photos", detail=photos.MAX_PHOTOS_PER_MESSAGE),
        "tooLarge": translate("photo_too_large"),
    }
    script = f"const config={json.encode(config).decode()};{minify_module('photos.js')}"
    return Response(script, mimetype="text/javascript")
