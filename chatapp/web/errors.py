"""Maps exceptions to an error code, a translated message and an HTTP status."""

import logging
import math
from typing import NamedTuple

from flask import request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from chatapp.errors import DatabaseUnavailableError, RequestError
from chatapp.locales import Translator
from chatapp.runtime import get_runtime

log = logging.getLogger("chatapp.web")

# The 413 is listed because a host's handler for a status takes precedence over one for a class.
HANDLED_ERRORS = (RequestError, DatabaseUnavailableError, HTTPException, RequestEntityTooLarge)

ERROR_CODES_BY_STATUS = frozendict(
    {
        400: ("blank", "bad_request", "bad_email", "bad_photo", "too_many_photos", "no_photos"),
        401: ("bad_token", "expired", "no_token", "no_cookie", "guests_off"),
        403: ("cross_site",),
        404: ("not_found", "no_route"),
        408: ("too_slow",),
        409: (
            "busy",
            "paused",
            "not_waiting",
            "already_decided",
            "nothing_to_retry",
            "no_edits",
            "answer_replaced",
            "held",
            "not_held",
        ),
        413: ("too_long", "too_large", "photo_too_large"),
        429: (
            "rate_limited",
            "budget_spent",
            "photos_limited",
            "too_many_streams",
            "too_many_answers",
            "network_busy",
        ),
        503: ("at_capacity", "unavailable", "helpdesk_full"),
    }
)
_STATUS_BY_CODE = {
    code: status for status, codes in ERROR_CODES_BY_STATUS.items() for code in codes
}


class ErrorDetails(NamedTuple):
    code: str
    message: str
    status: int
    headers: dict[str, str]


def report_error(error: Exception, translator: Translator) -> ErrorDetails:
    """Log or count one of `HANDLED_ERRORS`, and return the details for its response."""
    if isinstance(error, DatabaseUnavailableError):
        log.error("%s", error)
        error = RequestError("unavailable", retry_after=5)
    elif isinstance(error, RequestEntityTooLarge):
        error = RequestError("too_large", request.max_form_memory_size or 0)
    elif isinstance(error, HTTPException):  # The host's `identify` may abort.
        code = error.name.lower().replace(" ", "_")
        return ErrorDetails(code, error.description or "", error.code or 400, {})
    assert isinstance(error, RequestError)
    status = _STATUS_BY_CODE[error.code]
    if status in (408, 413, 429) or error.code == "at_capacity":
        get_runtime().metrics.record_rejection(error.code)
    headers = {"Retry-After": str(math.ceil(error.retry_after))} if error.retry_after else {}
    return ErrorDetails(error.code, translator.format_error(error), status, headers)
