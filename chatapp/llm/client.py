"""Streams one model response, and retries failures that precede any visible text."""

import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import httpx2

from chatapp.concurrency import yield_control
from chatapp.conversations import events
from chatapp.llm.accumulator import ResponseAccumulator
from chatapp.llm.cancellation import CancellationToken
from chatapp.llm.errors import ModelError, convert_exception
from chatapp.llm.progress_updates import ProgressUpdateSupport
from chatapp.llm.prompt import Prompt
from chatapp.llm.request import build_request_body
from chatapp.llm.sdk import SdkAdapter
from chatapp.llm.stream_parser import create_parser
from chatapp.settings import Settings

logger = logging.getLogger("chatapp.llm")

# The longest time without data from the API, summed over all attempts. A ping counts as data.
READ_TIMEOUT_SECONDS = 60.0
# The wait for the end of the HTTP body after `message_stop`.
DRAIN_TIMEOUT_SECONDS = 0.25
BACKOFF_SECONDS = (0.5, 1.5)
MAX_RETRY_AFTER_SECONDS = 10
MIN_BACKLOG_BYTES = 32 * 1024  # After a read this large, more data is probably buffered.


class ModelClient:
    """Calls Claude through the host's SDK `client`, or else with the API key in `settings`.

    The constructor raises `SettingsError` if there is neither, or if `client` is unusable.
    """

    def __init__(self, settings: Settings, client: object | None = None) -> None:
        self._settings = settings
        self._sdk = SdkAdapter(settings, client)
        self.progress_updates = ProgressUpdateSupport(settings.model)

    def stream_response(
        self,
        prompt: Prompt,
        *,
        reserve_tokens: Callable[[], int],
        is_last_step: bool,
        cancellation: CancellationToken,
        wait_for_frame: Callable[[], None],
    ) -> Iterator[events.Event]:
        """Yield text, thinking and usage events as they arrive, and then the complete response.

        Args:
            reserve_tokens: Returns `max_tokens`. Called for each attempt, since each may be billed.
            is_last_step: Whether to forbid tool calls.
            wait_for_frame: Called after all received text is yielded, so that deltas are batched.

        Raises:
            RequestCancelledError, ModelError: After yielding any buffered text, and an estimate
                of the usage that the API did not report.
        """
        deadline = time.monotonic() + READ_TIMEOUT_SECONDS
        backoffs = iter(BACKOFF_SECONDS)
        requests_updates = bool(prompt.tools) and self.progress_updates.is_enabled
        rejection: ModelError | None = None
        while True:
            cancellation.raise_if_cancelled()
            max_tokens = reserve_tokens()
            accumulator = ResponseAccumulator(max_tokens, requests_updates)
            body = build_request_body(
                self._settings, prompt, max_tokens, is_last_step, requests_updates=requests_updates
            )
            timeout_seconds = max(deadline - time.monotonic(), 0.1)
            try:
                response = self._sdk.send_request(body, cancellation, timeout_seconds)
                with closing(response):
                    yield from _read_events(response, accumulator, cancellation, wait_for_frame)
                model_response = accumulator.build_response()
            except Exception as exception:
                error = convert_exception(exception)
            else:
                # Only success without the option proves that it caused `rejection`.
                self.progress_updates.record_response(accumulator.model_id, rejection)
                yield from [*accumulator.pop_final_events(), model_response]
                return

            yield from accumulator.pop_final_events()
            if accumulator.has_started:
                deadline = accumulator.last_received_at + READ_TIMEOUT_SECONDS
            elif cancellation.is_cancelled and error.is_request_sent:
                cached = prompt.article_tokens  # Nearly always read from the cache.
                yield events.Usage(input=prompt.total_tokens - cached, cache_read=cached)
            cancellation.raise_if_cancelled()
            if requests_updates and error.is_thinking_option_error:
                requests_updates, rejection = False, error
                continue
            delay = _compute_retry_delay(error, next(backoffs, None))
            if delay is None or accumulator.has_text or time.monotonic() + delay >= deadline:
                raise error
            logger.info("Retrying the model request in %.2f s: %s", delay, error)
            cancellation.sleep(delay)

    def close(self) -> None:
        """Close the idle connections. The host's client stays open."""
        self._sdk.close()


def _read_events(
    response: httpx2.Response,
    accumulator: ResponseAccumulator,
    cancellation: CancellationToken,
    wait_for_frame: Callable[[], None],
) -> Iterator[events.Event]:
    # Earlier attempts shorten the timeout for the headers, but not that for the body.
    timeouts = response.request.extensions["timeout"]
    timeouts["read"] = READ_TIMEOUT_SECONDS
    parse_chunk, chunks = create_parser(response).parse_chunk, response.iter_bytes()
    for chunk in chunks:
        accumulator.add_payloads(parse_chunk(chunk))
        new_events = accumulator.pop_events()
        yield from new_events
        if accumulator.is_complete:
            # A connection is reusable only once its response has been read to the end.
            timeouts["read"] = DRAIN_TIMEOUT_SECONDS
            with suppress(Exception):
                next(chunks, None)
            return
        if len(chunk) >= MIN_BACKLOG_BYTES:
            yield_control()  # The next read will not block, so it would starve other greenlets.
        elif new_events and isinstance(new_events[-1], events.TextDelta):
            wait_for_frame()
        if cancellation.is_cancelled:
            return


def _compute_retry_delay(error: ModelError, backoff_seconds: float | None) -> float | None:
    """Return the seconds to wait before retrying after `error`, or None for no retry."""
    is_retryable = error.is_transient and error.retry_after_seconds <= MAX_RETRY_AFTER_SECONDS
    if backoff_seconds is None or not is_retryable:
        return None
    return max(backoff_seconds * random.uniform(0.75, 1.25), error.retry_after_seconds)
