"""`FakeClaude`, which validates each request and selects its response."""

import logging
import ssl
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

import msgspec

from .cache import PromptCache
from .items import Fail, Item
from .request import Json, Request
from .response import ResponseWriter
from .server import RequestHandler, Server
from .validation import find_request_errors

API_KEY = "dummy-key-for-the-fake"
MAX_REQUEST_BYTES = 32_000_000

type Script = Callable[[Request], Iterable[Item]]

logger = logging.getLogger(__name__)


class FakeClaude:
    """A Messages API server that responds with the queued replies, and then by calling `script`.

    The iterable that `script` returns is consumed before the response starts. With `record=False`,
    `requests` and `rejections` stay empty, which bounds memory in a long run. With a `cache`, input
    token counts follow the prompt cache's rules and override those of a `Finish`. Each successful
    response is delayed by `start_seconds`.
    """

    def __init__(
        self,
        script: Script | None = None,
        tls: ssl.SSLContext | None = None,
        record: bool = True,
        *,
        cache: PromptCache | None = None,
        start_seconds: float = 0,
    ) -> None:
        self.script = script
        self.requests: list[Request] = []
        self.rejections: list[str] = []
        self._cache, self._start_seconds = cache, start_seconds
        self._tls = tls
        self._is_recording = record
        self._replies: deque[list[Item]] = deque()
        self._pause_turn_blocks: deque[Json] = deque(maxlen=1000)

    def start(self) -> Self:
        """Listen on a free loopback port. Entering a `with` block calls this."""
        self._server = Server(self._handle_request, self._tls)
        return self

    def close(self) -> None:
        """Stop listening, and shut down all open connections."""
        if not self._server.is_closed:
            self._server.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        """The SDK's `base_url`."""
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.port}"

    @property
    def settings(self) -> dict[str, str]:
        """The base URL and API key, for the environment or `app.config`."""
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": API_KEY}

    def reply(self, *items: Item) -> None:
        """Queue one response, which a rejected request does not consume.

        Raise `TypeError` if one of `items` is not an `Item`.
        """
        self._replies.append(_validate_items(items))

    def _handle_request(self, handler: RequestHandler) -> None:
        request = Request({}, handler.headers)
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            request.body = msgspec.json.decode(handler.body, type=Json)
        if self._is_recording:
            self.requests.append(request)
        items = self._select_response(handler, request)
        writer = ResponseWriter(handler, request, items, self._cache, self._start_seconds)
        try:
            if writer.send_items():
                # Record the block first: the next request can arrive before `end_message` returns.
                if writer.finish.stop_reason == "pause_turn":
                    self._pause_turn_blocks.extend(writer.content[-1:])
                writer.end_message()
        except OSError:
            handler.abort_connection()
            if not handler.server.is_closed:
                request.disconnected.set()
        finally:
            request.finished.set()

    def _select_response(self, handler: RequestHandler, request: Request) -> list[Item]:
        path, headers = handler.path, request.headers
        if headers["Authorization"] != f"Bearer {API_KEY}" and headers["X-Api-Key"] != API_KEY:
            return self._reject_request(401, "The API key does not match FakeClaude.settings.")
        if path.partition("?")[0] != "/v1/messages":
            return self._reject_request(404, f"FakeClaude serves only /v1/messages, not {path}.")
        if len(handler.body) > MAX_REQUEST_BYTES:
            return self._reject_request(413, f"The request exceeds {MAX_REQUEST_BYTES} bytes.")
        if not request.body:
            return self._reject_request(400, "The body must be a non-empty JSON object.")
        if message := next(find_request_errors(request, self._pause_turn_blocks.copy()), None):
            return self._reject_request(400, message)
        with suppress(IndexError):
            return self._replies.popleft()
        if self.script is None:
            return self._reject_request(400, "No reply is queued, and FakeClaude.script is None.")
        try:
            return _validate_items(self.script(request))
        except Exception as error:
            logger.exception("FakeClaude.script raised an exception")
            return self._reject_request(400, f"FakeClaude.script raised {error!r}.")

    def _reject_request(self, status: int, message: str) -> list[Item]:
        if self._is_recording:
            self.rejections.append(message)
        return [Fail(status, message=message)]


def _validate_items(items: Iterable[Item]) -> list[Item]:
    items = list(items)
    for item in items:
        if not isinstance(item, Item):
            raise TypeError(f"Expected a str or another chatapp.testing.Item, got {item!r}")
    return items
