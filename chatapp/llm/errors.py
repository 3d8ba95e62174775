"""Classification of failed requests: whether to retry, and a hint for the operator."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

import anthropic
import httpx2

from chatapp.llm.cancellation import RequestCancelledError

TRANSIENT_ERROR_TYPES = {
    *("api_error", "overloaded_error", "rate_limit_error", "timeout_error"),
    # Bedrock's equivalents.
    *("internalServerException", "serviceUnavailableException", "throttlingException"),
    *("modelStreamErrorException", "modelTimeoutException"),
}
# Keyed by regex, because the API reports these as 400, 402 or 429, not always with an error code.
BILLING_HINTS = frozendict(
    {
        r"spend.limit|usage.limit": "Raise the account's spend limit.",
        r"credit.balance|billing_error": "Add credit to the account, or check its billing.",
    }
)
# Each provider and gateway words this rejection differently.
THINKING_OPTION_PATTERN = re.compile("thinking|display|adaptive|beta", re.I)
STATUS_HINTS = frozendict(
    {
        400: "Check that CHAT_MODEL supports CHAT_EFFORT and CHAT_ANSWER_TOKENS.",
        401: "Check {credentials}.",
        402: "Check the account's billing.",
        403: "Check the permissions of {credentials}.",
        404: "Check CHAT_MODEL and {url}.",
    }
)
DEFAULT_CLIENT_LABELS = frozendict(credentials="ANTHROPIC_API_KEY", url="ANTHROPIC_BASE_URL")
HOST_CLIENT_LABELS = frozendict(
    credentials="the client's credentials", url="the client's region or URL"
)


@dataclass(eq=False)
class ModelError(Exception):
    """A model request failed. `message` is for the log, never for the customer."""

    message: str
    is_transient: bool = True  # The same request may succeed later.
    retry_after_seconds: float = 0
    is_image_error: bool = False  # Any image in the request may be the cause.
    is_thinking_option_error: bool = False  # The `thinking` field or its beta may be the cause.
    is_request_sent: bool = True  # The request may have reached the API, and so may be billed.

    def __str__(self) -> str:
        return self.message


def convert_exception(error: Exception) -> ModelError:
    """Convert any exception, such as a connection failure, to a `ModelError`."""
    if isinstance(error, ModelError):
        return error
    cause = error.__cause__ or error  # The SDK wraps transport exceptions.
    is_sent = not isinstance(cause, RequestCancelledError | httpx2.ConnectError)
    return ModelError(f"The request to the model failed: {cause!r}.", is_request_sent=is_sent)


def convert_status_error(error: anthropic.APIStatusError, *, is_host_client: bool) -> ModelError:
    """Convert an HTTP error response to a `ModelError`."""
    status_code, headers = error.status_code, error.response.headers
    reason = error.api_message or error.message[:500]  # Clouds and gateways use other schemas.
    request_label = f" (request {error.request_id})" if error.request_id else ""
    message = f"The model API returned HTTP {status_code} {error.type}: {reason}{request_label}."
    if hint := _find_billing_hint(f"{error.type} {error.error_code} {reason}"):
        return ModelError(f"{message} {hint}", is_transient=False)
    is_about_image = re.search(r"\bimages?\b", reason, re.I) and not reason.startswith("tools")
    # llama.cpp's server returns 500 if its model does not support images.
    is_permanent = status_code == 400 or "not supported" in reason
    if status_code == 413 or (is_permanent and is_about_image):
        return ModelError(message, is_transient=False, is_image_error=True)
    labels = HOST_CLIENT_LABELS if is_host_client else DEFAULT_CLIENT_LABELS
    hint = STATUS_HINTS.get(status_code, "").format_map(labels)
    is_transient = status_code in (408, 409, 429) or status_code >= 500
    if (should_retry := headers.get("x-should-retry")) in ("true", "false"):
        is_transient = should_retry == "true"
    return ModelError(
        f"{message} {hint}".strip(),
        is_transient=is_transient,
        retry_after_seconds=_parse_retry_after(headers),
        is_thinking_option_error=not is_transient and bool(THINKING_OPTION_PATTERN.search(reason)),
    )


def convert_error_event(error_type: str, message: str) -> ModelError:
    """Convert a mid-stream `error` event to a `ModelError`."""
    hint = _find_billing_hint(f"{error_type} {message}")
    return ModelError(
        f"The stream reported {error_type}: {message} {hint}".strip(),
        is_transient=error_type in TRANSIENT_ERROR_TYPES and not hint,
    )


def _find_billing_hint(reason: str) -> str:
    hints = (hint for pattern, hint in BILLING_HINTS.items() if re.search(pattern, reason, re.I))
    return next(hints, "")


def _parse_retry_after(headers: httpx2.Headers) -> float:
    """Return the retry delay in seconds, from any of the three formats that the SDK accepts."""
    for name, units_per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0, float(headers[name]) / units_per_second)
    date = parsedate_tz(headers.get("retry-after"))
    return max(0, mktime_tz(date) - time.time()) if date else 0
