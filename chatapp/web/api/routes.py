"""The blueprint of the JSON API, with its origin check, CORS headers and error responses."""

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from chatapp.errors import RequestError
from chatapp.runtime import get_runtime
from chatapp.web.api import ai_sdk, conversations
from chatapp.web.errors import report_error
from chatapp.web.headers import get_translator, is_cross_origin
from chatapp.web.middleware import register_middleware

blueprint = Blueprint("api", __name__, url_prefix="/api")
blueprint.register_blueprint(conversations.blueprint)
blueprint.register_blueprint(ai_sdk.blueprint)


@blueprint.route("/<path:_path>", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
def reject_unknown_route(_path: str) -> Response:
    raise RequestError("no_route")


@blueprint.before_request
def check_origin() -> None:
    if is_cross_origin() and not _is_origin_allowed():
        raise RequestError("cross_site")


@blueprint.after_request
def add_cors_headers(response: Response) -> Response:
    if _is_origin_allowed():
        response.access_control_allow_origin = request.origin
        requested_headers = request.headers.get("Access-Control-Request-Headers", "Authorization")
        response.headers["Access-Control-Allow-Headers"] = requested_headers
        response.headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE"
        response.headers["Access-Control-Expose-Headers"] = "Retry-After"
        response.access_control_max_age = 7200
    return response


def handle_error(error: Exception) -> ResponseReturnValue:
    code, message, status, headers = report_error(error, get_translator())
    body: dict[str, object] = {"code": code, "message": message}
    if code == "expired":
        body |= {"code": "bad_token", "expired": True}
    return {"error": body}, status, headers


register_middleware(blueprint, handle_error)


def _is_origin_allowed() -> bool:
    return request.origin in get_runtime().settings.allowed_origins
