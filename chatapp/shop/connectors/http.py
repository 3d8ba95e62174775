"""An HTTP client for shop APIs, with deadlines, size limits and errors for operators."""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import httpx2
import msgspec

from chatapp.shop.errors import ShopError

SEARCH_TIMEOUT_SECONDS = 8.0  # For one search, including all its pages and retries.
MIN_ATTEMPT_SECONDS = 1
MIN_RETRY_DELAY_SECONDS = 0.5
DEFAULT_RETRY_DELAY_SECONDS = 2
MAX_RESPONSE_BYTES = 10_000_000


class Deadline:
    """A timeout that several requests share. It defaults to `SEARCH_TIMEOUT_SECONDS`."""

    def __init__(self, timeout_seconds: float | None = None) -> None:
        self.timeout_seconds = timeout_seconds or SEARCH_TIMEOUT_SECONDS
        self._expires_at = time.monotonic() + self.timeout_seconds

    @property
    def remaining_seconds(self) -> float:
        return self._expires_at - time.monotonic()

    def try_sleep(self, delay_seconds: float) -> bool:
        """Sleep before a retry. Return False at once if too little time would remain for it."""
        if delay_seconds > self.remaining_seconds - MIN_ATTEMPT_SECONDS:
            return False
        time.sleep(delay_seconds)
        return True


class BufferedResponse(NamedTuple):
    """A response whose body has been read completely."""

    status_code: int
    headers: httpx2.Headers
    body: bytes


class ShopHttpClient:
    """Sends requests to one shop. It follows no redirect, since requests carry credentials."""

    def __init__(self, platform: str, base_url: str) -> None:
        self._platform, self._base_url = platform, base_url
        self._url_setting = f"CHAT_{platform.upper()}_URL"

    def send_request(
        self, method: str, path: str, deadline: Deadline, **options: Any
    ) -> BufferedResponse:
        """Send a request, and retry on HTTP 429 while `deadline` allows.

        Raise `ShopError` on a timeout, a transport error or an oversized response.
        """
        while True:
            response = self._send_once(method, path, deadline, options)
            if response.status_code != 429 or not deadline.try_sleep(_get_retry_delay(response)):
                return response

    def decode_response[T](
        self, response: BufferedResponse, schema: type[T], status_hints: Mapping[int, str]
    ) -> T:
        """Decode the JSON of an HTTP 200 `response` as `schema`, or raise `ShopError`.

        `status_hints` maps the platform's error status codes to hints for the error message.
        """
        if response.status_code != 200:
            hint = status_hints.get(response.status_code) or self._get_default_hint(response)
            raise self.build_error(f"returned HTTP {response.status_code}. {hint}")
        try:
            # PHP often encodes a number as a string, and some plugins prepend a byte-order mark.
            body = response.body.removeprefix(b"\xef\xbb\xbf")
            return msgspec.json.decode(body, type=schema, strict=False)
        except msgspec.ValidationError as error:
            raise self.build_schema_error(error) from None
        except msgspec.DecodeError, UnicodeDecodeError:
            description = "invalid JSON" if response.body.strip() else "an empty body"
            raise self.build_error(
                f"returned {description}. Check {self._url_setting}, and look for a maintenance "
                "page or a firewall in front of the API."
            ) from None

    def build_error(self, message: str) -> ShopError:
        """Prefix the platform's name to `message`, which must not quote a request or a body."""
        return ShopError(f"{self._platform} {message}")

    def build_schema_error(self, detail: object) -> ShopError:
        """Build the error for JSON that differs from the platform's documented schema."""
        return self.build_error(
            f"returned JSON that does not match its API schema ({detail}). Report this."
        )

    def _send_once(
        self, method: str, path: str, deadline: Deadline, options: Mapping[str, Any]
    ) -> BufferedResponse:
        timeout_error = self.build_error(
            f"timed out after {deadline.timeout_seconds:g} s. Check its status and its load."
        )
        if (timeout := deadline.remaining_seconds) <= 0:
            raise timeout_error
        url, body = self._base_url + path, bytearray()
        try:
            with self._client.stream(method, url, timeout=timeout, **options) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if deadline.remaining_seconds <= 0:
                        raise timeout_error
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise self.build_error(
                            f"returned over {MAX_RESPONSE_BYTES:,} bytes. "
                            f"Check {self._url_setting}."
                        )
        except httpx2.TimeoutException:
            raise timeout_error from None
        except httpx2.HTTPError as error:
            # Quote only a connection error: the text of other errors can contain a header.
            cause = error if isinstance(error, httpx2.ConnectError) else type(error).__name__
            message = f"could not be reached ({cause}). Check {self._url_setting}."
            raise self.build_error(message) from None
        return BufferedResponse(response.status_code, response.headers, bytes(body))

    def _get_default_hint(self, response: BufferedResponse) -> str:
        if 300 <= response.status_code < 400:
            location = response.headers.get("Location", "").partition("?")[0][:200]
            return f"It redirects to {location!r}. Set {self._url_setting} to the shop's final URL."
        if response.status_code == 429:
            return "It is throttling our requests. Raise its rate limit if this persists."
        if response.status_code >= 500:
            return "This is a server error. Check its status if this persists."
        return f"Check {self._url_setting}, and any firewall in front of the API."

    @cached_property
    def _client(self) -> httpx2.Client:
        # Created on first use, so that forked workers share no connection.
        return httpx2.Client(headers={"Accept": "application/json", "User-Agent": "chatapp"})


def _get_retry_delay(response: BufferedResponse) -> float:
    try:
        return max(MIN_RETRY_DELAY_SECONDS, float(response.headers.get("Retry-After", "")))
    except ValueError:
        return DEFAULT_RETRY_DELAY_SECONDS
