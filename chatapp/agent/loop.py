"""The agent loop: request the model, run its tool calls, and repeat until a pause or the finish."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from chatapp.agent.history import select_photos_to_drop
from chatapp.agent.prompt import prepare_prompt
from chatapp.agent.run import BudgetExceededError, Run
from chatapp.conversations import events as e
from chatapp.conversations import transitions
from chatapp.conversations.answer import Answer
from chatapp.conversations.messages import Message
from chatapp.llm import ModelError, RequestCancelledError
from chatapp.llm.prompt import Prompt
from chatapp.tools.executor import prepare_tool_calls

log = logging.getLogger("chatapp.answer")


def run_agent(run: Run, history: Sequence[Message]) -> Answer:
    """Advance `run.answer` until it pauses or finishes, and return it. Failures finish it too.

    `history` ends with the question. This needs no request and, with a plain `Run`, no lease.
    """
    try:
        while run.answer.is_running:
            _take_next_action(run, history)
    except RequestCancelledError:
        run.finish(run.cancel_reason or "interrupted")
    except BudgetExceededError as error:
        run.finish(error.finish_reason)
    except ModelError as error:
        log.error("%s %s", run, error)
        run.finish("failed" if error.is_transient else "misconfigured")
    except BaseException:  # The host's instructions may raise gevent's Timeout, for example.
        log.exception("%s crashed", run)
        run.finish("failed")
    return run.answer


def _take_next_action(run: Run, history: Sequence[Message]) -> None:
    match transitions.get_next_action(run.answer):
        case e.AnswerFinished() as finished:
            run.record(finished)
        case "run_tools":
            run.runtime.tool_executor.run_ready_calls(run)
            if run.cancel_reason:  # Some calls may still be running, and must not start again.
                run.finish(run.cancel_reason)
        case _ if run.cancel_reason:
            run.finish(run.cancel_reason)
        case "request_model":
            _request_model(run, history)
        case "pause":
            approval_seconds = run.runtime.settings.approval_seconds
            run.record(transitions.pause_answer(run.answer, time.time(), approval_seconds))


def _request_model(run: Run, history: Sequence[Message]) -> None:
    agent = run.agents.get_agent(run.answer.agent)
    prompt = prepare_prompt(run, agent, history)
    try:
        _stream_step(run, agent.name, prompt)
    except ModelError as error:
        if not (error.is_image_error and prompt.photos):
            raise
        log.warning("%s continues without a photo. %s", run, error)
        run.record(e.PhotosRejected(select_photos_to_drop(prompt, history, run.answer)))


def _stream_step(run: Run, agent_name: str, prompt: Prompt) -> None:
    runtime, answer = run.runtime, run.answer
    is_first_text_pending = _is_first_text_pending(answer)
    max_tokens, is_last_step = transitions.get_step_limits(answer, runtime.settings.answer_tokens)
    run.record(e.StepStarted(prompt.prompt_hash, prompt.window_start))
    for event in runtime.model.stream_response(
        prompt,
        reserve_tokens=partial(run.reserve_tokens, prompt, max_tokens),
        is_last_step=is_last_step,
        cancellation=run.cancellation,
        wait_for_frame=runtime.frame_timer.wait_for_frame,
    ):
        match event:
            case e.TextDelta() | e.Thinking():
                run.record(event)
                if is_first_text_pending:  # Thinking is reported only after some text.
                    runtime.metrics.record_first_text(max(time.time() - answer.at, 0))
                    is_first_text_pending = False
            case e.Usage():
                if not run.record(event):  # The answer has finished, and is still billed.
                    runtime.metrics.record_usage(event, answer.started.metadata.ip_hash)
                run.deduct_usage(prompt, event)
            case e.ModelResponse(blocks, stop_reason):
                # After any other stop reason, truncated input still parses, to a wrong value.
                can_call = stop_reason == "tool_use" and not is_last_step
                tool_uses = [block for block in blocks if can_call and block["type"] == "tool_use"]
                run.record(event, *prepare_tool_calls(run, agent_name, tool_uses))
                was_capped = stop_reason == "max_tokens" and run.reservation.max_output < max_tokens
                if was_capped and run.reservation.limit_reason:
                    run.finish(run.reservation.limit_reason)


def _is_first_text_pending(answer: Answer) -> bool:
    """Return whether the customer has waited without interruption since the question."""
    has_output = any(isinstance(event, e.TextDelta | e.AnswerPaused) for event in answer.events)
    return answer.started.attempt == 1 and not has_output
