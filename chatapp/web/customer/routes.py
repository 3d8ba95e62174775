"""The blueprint of the customer's page, with its origin check, compression and error responses."""

import gzip
from contextlib import suppress
from typing import Any

from flask import Blueprint, Response, make_response, request
from flask.typing import ResponseReturnValue

from chatapp.errors import RequestError
from chatapp.limits.throttle import HEAVY_BYTES
from chatapp.runtime import get_runtime
from chatapp.web.authentication import authenticate_page_request
from chatapp.web.customer import chat, escalation, past_chats, responses
from chatapp.web.errors import HANDLED_ERRORS, report_error
from chatapp.web.forms import get_cursor, get_field
from chatapp.web.headers import get_translator, is_cross_origin, is_script_request
from chatapp.web.ip_addresses import get_client_ip
from chatapp.web.middleware import register_middleware

DRAFT_FIELDS = "id", "text", "email", "note", "question", "question_id"  # Kept after an error.
MIN_COMPRESSED_BYTES = 300

blueprint = Blueprint("customer", __name__)
for module in (chat, past_chats, escalation):
    blueprint.register_blueprint(module.blueprint)


@blueprint.before_request
def check_origin() -> None:
    if request.method == "POST" and is_cross_origin():
        raise RequestError("cross_site")


@blueprint.after_request
def finalize_response(response: Response) -> Response:
    if is_script_request():
        response.headers["Chat-Reply"] = "1"  # Distinguishes our responses from a proxy's.
    is_large_text = (
        response.mimetype != "image/jpeg" and (response.content_length or 0) > MIN_COMPRESSED_BYTES
    )
    if is_large_text and request.accept_encodings["gzip"]:
        data = response.get_data()
        with get_runtime().cpu_throttle.throttle(get_client_ip(), len(data) >= HEAVY_BYTES):
            response.set_data(gzip.compress(data, 6))
        response.content_encoding = "gzip"
    return response


def handle_error(error: Exception) -> ResponseReturnValue:
    code, notice, status, headers = report_error(_adapt_error(error), get_translator())
    # A customer who hits a limit is offered escalation, unless that is what hit it.
    is_escalation = request.blueprint == f"chatapp.customer.{escalation.blueprint.name}"
    is_limit = status in (429, 503) and code != "unavailable" and not is_escalation
    context = {"notice": notice, "is_limit": is_limit}
    if is_script_request():
        body = responses.render_partial("#notice", "innerHTML", "chatapp/notice.html", **context)
    elif code == "cross_site":
        body = responses.render_full_page(None, **context)
    else:
        body = _render_page_with_draft(context, has_database=code != "unavailable")
    return make_response(body, status, headers)


register_middleware(blueprint, handle_error)


def _render_page_with_draft(context: dict[str, Any], *, has_database: bool) -> Response:
    """Include the submitted fields and the messages, as far as each is available."""
    cursor = None
    with suppress(*HANDLED_ERRORS):  # The form itself may be invalid.
        context["draft"] = {name: get_field(name) for name in DRAFT_FIELDS}
        cursor = get_cursor() if request.method == "POST" else None
    with suppress(*HANDLED_ERRORS):
        if has_database:
            return responses.render_full_page(authenticate_page_request(), **context)
    return responses.render_full_page(None, cursor=cursor, **context)


def _adapt_error(error: Exception) -> Exception:
    code = error.code if isinstance(error, RequestError) else None
    with suppress(*HANDLED_ERRORS):  # A large form is unreadable before authentication.
        if code == "no_cookie" and get_cursor().visitor.startswith("customer-"):
            return RequestError("expired")  # The host's session ended after the page was rendered.
    # The detail of a bad token is for developers, and in English.
    return RequestError("bad_token") if code == "bad_token" else error
