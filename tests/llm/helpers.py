"""Helpers that call `ModelClient` directly."""

from concurrent.futures import ThreadPoolExecutor

from chatapp.conversations.events import ModelResponse, TextDelta, Usage
from chatapp.llm import CancellationToken, ModelError, RequestCancelledError
from chatapp.llm.prompt import PHOTO_BLOCK_TYPE, Prompt
from tests.support.waiting import wait_until
from tests.testing.helpers import USER_MESSAGE, build_user_message

TIMEOUT_SECONDS = 20


def build_prompt(*messages, system="Be kind.", dynamic_prompt="", tools=(), photos=None):
    return Prompt(
        system, list(tools), list(messages or [USER_MESSAGE]), 1, "", dynamic_prompt, photos or {}
    )


def build_photo_prompt(jpeg, *blocks):
    return build_prompt(
        build_user_message({"type": PHOTO_BLOCK_TYPE, "id": "a"}, *blocks), photos={"a": jpeg}
    )


class ResponseReader:
    """Reads one response incrementally, and records its `events` and `error`."""

    def __init__(
        self, model, prompt=None, *, max_tokens=1000, is_last_step=False, wait_for_frame=None
    ):
        self.cancellation, self.events, self.error = CancellationToken(), [], None
        self.stream = model.stream_response(
            prompt or build_prompt(),
            reserve_tokens=lambda: max_tokens,
            is_last_step=is_last_step,
            cancellation=self.cancellation,
            wait_for_frame=wait_for_frame or (lambda: None),
        )

    def read(self, until=()):
        """Read to the end, or through the next event of type `until`. Return self."""
        try:
            for event in self.stream:
                self.events.append(event)
                if isinstance(event, until):
                    break
        except (RequestCancelledError, ModelError) as error:
            self.error = error
        return self

    def read_next_text(self):
        return self.read(until=TextDelta)

    def cancel_when(self, condition):
        """Read in a thread, cancel once `condition` is true, and assert that the read aborts."""
        with ThreadPoolExecutor() as executor:
            future = executor.submit(self.read)
            wait_until(condition)
            self.cancellation.cancel()
            assert isinstance(future.result(TIMEOUT_SECONDS).error, RequestCancelledError)

    @property
    def text_deltas(self):
        return [event.text for event in self.events if isinstance(event, TextDelta)]

    @property
    def text(self):
        return "".join(self.text_deltas)

    @property
    def usage(self):
        return sum((event for event in self.events if isinstance(event, Usage)), Usage())

    @property
    def blocks(self):
        assert isinstance(self.events[-1], ModelResponse), self.error
        return self.events[-1].blocks


def read_response(model, prompt=None, **options):
    return ResponseReader(model, prompt, **options).read()
