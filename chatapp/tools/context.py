"""The `Context` that the host's tools and instructions receive."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from itertools import count
from typing import TYPE_CHECKING

from chatapp.conversations.events import ToolProgress
from chatapp.conversations.participants import Customer, Page
from chatapp.conversations.text import sanitize_text
from chatapp.errors import ToolError
from chatapp.limits.failed_attempts import limit_failed_attempts
from chatapp.locales import Translator

if TYPE_CHECKING:
    from chatapp.agent.run import Run

# Multiples of one visitor's limit on failed attempts.
IP_LIMIT_MULTIPLIER, NETWORK_LIMIT_MULTIPLIER, TARGET_LIMIT_MULTIPLIER = 3, 10, 4
MAX_PROGRESS_UPDATES = 200


class Context:
    """Passed to a tool that has a parameter of this type, and to an instructions function.

    Attributes:
        conversation_id: The conversation's id in the JSON API.
        call_id: The tool call's id, which can serve as an idempotency key. "" outside a tool.
        locale: The language of the customer's chat, such as "de".
        page: The store page that the customer's browser reports, or None.
        script_root: The path that the app is served under, like Flask's `request.script_root`.
        text: Translates a locale key into that language.
    """

    def __init__(self, run: Run, call_id: str) -> None:
        metadata = run.answer.started.metadata
        self.conversation_id = run.conversation.id
        self.call_id = call_id
        self.text: Translator = run.runtime.languages.get_translator(metadata.language)
        self.locale: str = self.text.locale
        self.page: Page | None = metadata.page
        self.script_root: str = metadata.script_root
        self._run, self._progress_counter = run, count()

    @property
    def signed_in(self) -> bool:
        """Whether there is a `customer`."""
        return self._run.answer.customer is not None

    @property
    def customer(self) -> Customer:
        """The signed-in customer. For a guest, it raises a `ToolError` asking them to sign in."""
        if (customer := self._run.answer.customer) is None:
            raise ToolError(self.text("sign_in"))
        return customer

    def progress(self, message: str) -> None:
        """Display `message` on the running tool's card."""
        call = self._run.answer.calls.get(self.call_id)
        if call and next(self._progress_counter) < MAX_PROGRESS_UPDATES:
            self._run.record_if_open(call, ToolProgress(call.id, sanitize_text(str(message))))

    def limited_tries(
        self, name: str, per_hour: int, *, target: str | None = None
    ) -> AbstractContextManager[None]:
        """Raise `ToolError` once this block has raised `per_hour` times for the visitor.

        Their IP address and network have higher limits. So has `target`, the value that is being
        guessed at, such as an email address, whose limit applies to all visitors together.
        """
        metadata = self._run.answer.started.metadata
        limits = {
            f"{name} {self._run.conversation.owner}": per_hour,
            f"{name} {metadata.ip_hash}": per_hour * IP_LIMIT_MULTIPLIER,
        }
        if metadata.network_hash:
            limits[f"{name} {metadata.network_hash}"] = per_hour * NETWORK_LIMIT_MULTIPLIER
        if target is not None:
            digest = sha256(sanitize_text(target).encode()).hexdigest()
            limits[f"{name} {digest}"] = per_hour * TARGET_LIMIT_MULTIPLIER
        error = ToolError(self.text("too_many_tries"))
        return limit_failed_attempts(self._run.runtime.database, limits, error)


@contextmanager
def enter_context(run: Run, call_id: str = "") -> Iterator[Context]:
    """Push the app context in which the host's code runs, and yield its `Context`."""
    with run.runtime.app.app_context():
        yield Context(run, call_id)
