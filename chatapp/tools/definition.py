"""A tool: a name, a JSON Schema and a callable. `functions.py` derives one from a signature."""

import asyncio
import re
import traceback
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import isawaitable
from types import FrameType
from typing import Any

import gevent

from chatapp.concurrency import is_gevent_patched
from chatapp.conversations.events import Json
from chatapp.conversations.text import sanitize_text
from chatapp.tools.context import Context
from chatapp.tools.event_loop import run_coroutine

TRANSFER_PREFIX = "transfer_to_"  # Reserved for the tools that hand off to another agent.

type Arguments = dict[str, Any]
type LabelFormatter = Callable[[Context, Arguments], str]


class InvalidArgumentsError(Exception):
    """The model's input does not match the tool's schema. The message is for the model."""


class ToolTimeoutError(BaseException):
    """Aborts a call that hangs. It is no `Exception`, so that the tool does not catch it."""


@dataclass(frozen=True, kw_only=True)
class ToolDefinition:
    """Raises `TypeError` if the API would reject `name`.

    Attributes:
        function: Takes the `Context` and the parsed arguments. It may return an awaitable.
        parse_arguments: Converts the model's input, or raises `InvalidArgumentsError`.
        is_client: The customer's page runs the tool, and `function` is never called.
        is_read_only: It has no side effects, so a call without a result has changed nothing.
        card: The template that displays the result.
        status: Formats the line that is displayed while the call runs.
        approval: Formats the question that the customer must approve first.
        timeout: Seconds, or None for CHAT_TOOL_SECONDS.
    """

    name: str
    description: str
    input_schema: Json
    function: Callable[[Context, Arguments], Any]
    parse_arguments: Callable[[Json], Arguments] = dict
    is_client: bool = False
    is_read_only: bool = False
    card: str | None = None
    status: LabelFormatter | None = None
    approval: LabelFormatter | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"(?!{TRANSFER_PREFIX})[A-Za-z0-9_-]{{1,64}}", self.name):
            raise TypeError(
                f"{self.name!r} cannot name a tool. Use up to 64 ASCII letters, digits, _ and -, "
                f"without the prefix {TRANSFER_PREFIX}."
            )

    @property
    def api_schema(self) -> Json:
        """The entry in a request's `tools`."""
        return {
            "name": self.name,
            "description": self.description,
            "input_schema": self.input_schema,
        }

    def call(self, context: Context, arguments: Arguments, hard_timeout: float) -> Any:
        """Return the result. Raise `ToolTimeoutError` if it still waits after `hard_timeout`."""
        # A native thread, as under `flask run`, cannot be interrupted.
        with (
            gevent.Timeout(hard_timeout, ToolTimeoutError) if is_gevent_patched() else nullcontext()
        ):
            result = self.function(context, arguments)
        if isawaitable(result):
            return run_coroutine(self._await_result(result, hard_timeout))
        return result

    def format_label(
        self, formatter: LabelFormatter | None, context: Context, arguments: Arguments
    ) -> str | None:
        """Call `formatter`, which is this tool's `status` or `approval`."""
        if formatter is None:
            return None
        if not isinstance(label := formatter(context, arguments), str):
            raise TypeError(f"A status or approval function of {self.name} must return text.")
        return sanitize_text(label)

    async def _await_result(self, result: Awaitable[Any], hard_timeout: float) -> Any:
        try:
            async with asyncio.timeout(hard_timeout) as timeout:
                return await result
        except TimeoutError as error:
            if timeout.expired():
                raise ToolTimeoutError from error
            raise


def find_running_tool(frame: FrameType) -> str | None:
    """Return the name of the tool whose code is executing in `frame`, if any."""
    methods = ToolDefinition.call, ToolDefinition.format_label, ToolDefinition._await_result
    entry_points = [method.__code__ for method in methods]
    callers = (caller for caller, _ in traceback.walk_stack(frame) if caller.f_code in entry_points)
    return next((caller.f_locals["self"].name for caller in callers), None)
