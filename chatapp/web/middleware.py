"""The request hooks that the customer's page, the API and the staff pages share."""

import re
from collections.abc import Callable

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from chatapp.errors import RequestError
from chatapp.runtime import get_runtime
from chatapp.web.errors import HANDLED_ERRORS
from chatapp.web.ip_addresses import get_client_ip
from chatapp.web.request_bodies import read_request_body


def register_middleware(
    blueprint: Blueprint, handle_error: Callable[[Exception], ResponseReturnValue]
) -> None:
    """Call it after adding the blueprint's own origin check, which must run first."""
    blueprint.before_request(_prepare_request)
    blueprint.after_request(_add_default_headers)
    for error_type in HANDLED_ERRORS:
        blueprint.register_error_handler(error_type, handle_error)


def _prepare_request() -> None:
    read_request_body()
    id = (request.view_args or {}).get("id")
    if id is not None and not re.fullmatch(r"[0-9a-f]{24}", id):
        raise RequestError("not_found")
    if request.method != "POST":
        get_runtime().cpu_throttle.wait_if_penalized(get_client_ip())


def _add_default_headers(response: Response) -> Response:
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response
