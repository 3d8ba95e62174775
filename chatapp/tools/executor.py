"""Validates the model's tool calls, and runs those that belong to the server."""

import logging
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import structs
from pydantic_core import from_json, to_json

from chatapp.concurrency import get_active_time
from chatapp.conversations import events as e
from chatapp.conversations.answer import ToolCall
from chatapp.conversations.results import create_failure, create_result, create_unknown_result
from chatapp.conversations.text import sanitize_text
from chatapp.errors import ToolError
from chatapp.tools.context import enter_context
from chatapp.tools.definition import InvalidArgumentsError, ToolTimeoutError

if TYPE_CHECKING:
    from chatapp.agent.run import Run

log = logging.getLogger("chatapp.tool")

MAX_CALLS_PER_STEP = 20
MAX_HANDOFFS = 3
LATE_RESULT_SECONDS = 600  # A call may continue this long after its timeout.
MAX_OVERDUE_CALLS = 200  # Per tool. Above it, new calls fail without running.


def prepare_tool_calls(run: Run, agent: str, tool_uses: list[e.Json]) -> Iterator[e.Event]:
    """Yield the events for a step's `tool_use` blocks, with a result for each invalid call."""
    transfers = run.agents.get_transfers(agent)
    can_transfer = sum(isinstance(part, e.Handoff) for part in run.answer.parts) < MAX_HANDOFFS
    for index, tool_use in enumerate(tool_uses):
        request = e.ToolCallRequested(tool_use["id"], tool_use["name"], tool_use["input"], agent)
        if index >= MAX_CALLS_PER_STEP:
            yield request
            yield create_failure(request.id, f"Not run: over {MAX_CALLS_PER_STEP} calls at once.")
        elif request.name not in transfers:
            yield from _prepare_call(run, request)
        elif can_transfer:
            can_transfer = False
            yield e.Handoff(request.id, agent, transfers[request.name].name)
        else:
            yield request
            yield create_failure(request.id, "No more transfers. Answer the customer yourself.")


def _prepare_call(run: Run, request: e.ToolCallRequested) -> list[e.Event]:
    tool = run.agents.get_tools(request.agent).get(request.name)
    if not tool:
        return [request, create_failure(request.id, f"There is no tool named {request.name}.")]
    if tool.is_client and not run.answer.started.metadata.has_scripts:
        message = "The customer's browser has scripts turned off."
        return [request, create_failure(request.id, message)]
    try:
        with enter_context(run, request.id) as context:
            arguments = tool.parse_arguments(request.input)
            status = tool.format_label(tool.status, context, arguments)
            approval = tool.format_label(tool.approval, context, arguments)
    except BaseException as error:
        return [request, _convert_error(run, request, error)]
    prepared = structs.replace(
        request,
        status=status,
        approval=approval,
        card=tool.card,
        is_client=tool.is_client,
        is_read_only=tool.is_read_only,
        timeout=tool.timeout or run.runtime.settings.tool_seconds,
    )
    return [prepared]


class ToolExecutor:
    """Runs each call in its own thread, which may outlive the answer."""

    def __init__(self) -> None:
        # Each thread's tool name and deadline. A worker waits for these threads before it exits.
        self.active_calls: dict[threading.Thread, tuple[str, float]] = {}

    def run_ready_calls(self, run: Run) -> None:
        """Run the ready calls concurrently, until each has a result or `run` is cancelled."""
        # Flushed first, so that recovery after a crash knows that these calls may have run.
        is_flushed = run.flush()
        calls = [call for call in run.answer.open_calls if not call.awaiting]
        if run.cancel_reason or not is_flushed:
            message = "The answer was stopped before this began."
            run.record(*(e.ToolResult(call.id, "cancelled", message) for call in calls))
            return
        started_at = get_active_time()
        for call in calls:
            thread = threading.Thread(target=self._run_call, args=(run, call), daemon=True)
            self.active_calls[thread] = call.request.name, started_at + call.request.timeout
            thread.start()
        for call in sorted(calls, key=lambda call: call.request.timeout):
            _wait_for_result(run, call, started_at + call.request.timeout)

    def _run_call(self, run: Run, call: ToolCall) -> None:
        try:
            run.record_result(self._get_result(run, call))
        finally:
            del self.active_calls[threading.current_thread()]

    def _get_result(self, run: Run, call: ToolCall) -> e.ToolResult:
        request, has_started = call.request, False
        if self._count_overdue_calls(request.name) >= MAX_OVERDUE_CALLS:
            log.error("%s tool=%s was not run: too many overdue calls", run, request.name)
            return create_failure(call.id, "Not run: this tool is not responding at the moment.")
        try:
            tool = run.agents.get_tools(request.agent)[request.name]
            with enter_context(run, call.id) as context:
                arguments, has_started = tool.parse_arguments(request.input), True
                output = tool.call(context, arguments, request.timeout + LATE_RESULT_SECONDS)
                return create_result(call.id, from_json(to_json(output, inf_nan_mode="null")))
        except ToolTimeoutError:
            log.exception("%s tool=%s hung, and was aborted", run, request.name)
            return create_unknown_result(call, "The tool timed out.")
        except BaseException as error:  # Includes gevent's Timeout and SystemExit.
            result = _convert_error(run, request, error)
        if call.is_approved and has_started and result.outcome == "failed":
            # It may have raised after its side effect.
            return create_unknown_result(call, "The tool broke off.")
        return result

    def _count_overdue_calls(self, tool_name: str) -> int:
        now, calls = get_active_time(), list(self.active_calls.values())
        return sum(name == tool_name and deadline < now for name, deadline in calls)


def _wait_for_result(run: Run, call: ToolCall, deadline: float) -> None:
    while not (call.result or run.cancel_reason) and (timeout := deadline - get_active_time()) > 0:
        run.wait_until(lambda: call.result or run.cancel_reason, timeout)
    timed_out = create_unknown_result(call, "The tool timed out.")
    if not run.cancel_reason and run.record_if_open(call, timed_out):
        log.warning("%s tool=%s timed out", run, call.request.name)


def _convert_error(run: Run, request: e.ToolCallRequested, error: BaseException) -> e.ToolResult:
    """Return the result for `error`. An unexpected one is logged, and hidden from the model."""
    if isinstance(error, InvalidArgumentsError):
        return create_failure(request.id, f"Invalid arguments. {error}.")
    if isinstance(error, ToolError):
        return create_result(request.id, sanitize_text(str(error)), "refused")
    log.error("%s tool=%s raised", run, request.name, exc_info=error)
    return create_failure(request.id, "The tool failed unexpectedly.")
