"""Running server tools: context, errors, concurrency, progress and cards."""

import asyncio
import json
import time
from dataclasses import dataclass
from threading import Barrier
from typing import Annotated

import pytest
from flask import current_app
from pydantic import AfterValidator

from chatapp import Context, Page, ToolError
from chatapp.testing import Thinking, ToolCall
from tests.support.app import call_tools

GENERIC_ERROR = "The tool failed unexpectedly."


@pytest.mark.parametrize(
    ("name", "input", "expected"),
    [
        ("missing", {}, "no tool named missing"),
        ("inject_fault", {}, "fault: Field required"),
        ("inject_fault", {"fault": "exception", "extra": 1}, "extra"),
        ("inject_fault", {"fault": "exception"}, "failed unexpectedly"),
        ("inject_fault", {"fault": "system_exit"}, "failed unexpectedly"),
        ("inject_fault", {"fault": "timeout"}, "timed out"),
        ("inject_fault", {"fault": "oversized"}, "over the limit"),
        ("inject_fault", {"fault": "unserializable"}, "failed unexpectedly"),
        ("inject_fault", {"fault": "tool_error"}, "Out of <b>stock"),
        ("inject_fault", {"fault": "not_signed_in"}, "sign in"),
    ],
)
def test_failed_call_yields_sanitized_error_result(chat, claude, customer, name, input, expected):
    @chat.tool(timeout=0.3 if input.get("fault") == "timeout" else 30)
    def inject_fault(ctx: Context, fault: str) -> object:
        match fault:
            case "exception":
                raise RuntimeError("password hunter2")
            case "system_exit":
                raise SystemExit
            case "timeout":
                return time.sleep(2)
            case "tool_error":
                raise ToolError("Out of <b>stock")
            case "not_signed_in":
                return ctx.customer
        return "x" * 40_000 if fault == "oversized" else object()

    [result] = call_tools(claude, customer, Thinking("hm"), ToolCall(name, input))
    assert result["is_error"] and expected in result["content"]
    call_part, text_part = customer.get_last_message()["parts"]
    assert (call_part["state"], text_part["text"]) == ("error", "Done.")
    page = customer.get_page()
    assert "hunter2" not in page + json.dumps([customer.get_messages(), result])
    assert "<b>" not in page
    assert ("Out of &lt;b&gt;stock" in page) == (input.get("fault") == "tool_error")


def test_async_tool_failure_leaves_event_loop_running(chat, claude, customer):
    @chat.tool
    async def inject_fault(fault: str) -> str:
        await asyncio.sleep(0)
        if fault != "none":
            raise ToolError("No.") if fault == "tool_error" else SystemExit
        return "Yes."

    for fault in "system_exit", "tool_error", "none":
        claude.reply(ToolCall("inject_fault", {"fault": fault}))
    claude.reply("Done.")
    results = [result["content"] for result in customer.ask().server_tool_results]
    assert results == [GENERIC_ERROR, "No.", "Yes."]


def test_base_exception_in_status_function_fails_only_its_call(chat, claude, customer):
    def raise_system_exit(ctx):
        raise SystemExit  # A BaseException, like gevent.Timeout.

    @chat.tool(status=raise_system_exit)
    def check_stock() -> None: ...

    claude.reply(ToolCall("check_stock"))
    claude.reply("Done.")
    assert customer.ask().server_tool_results[0]["content"] == GENERIC_ERROR


def test_parameter_validator_runs_in_app_context(chat, claude, customer):
    @chat.tool
    def greet(name: Annotated[str, AfterValidator(lambda name: f"{name} of {current_app.name}")]):
        return name

    [result] = call_tools(claude, customer, ToolCall("greet", {"name": "Sam"}))
    assert result["content"] == "Sam of host"


@pytest.mark.parametrize(
    ("url", "title", "expected"),
    [
        ("https://a.example/b?token=1#c", "Boots", Page("https://a.example/b", "Boots")),
        ("https://me:pw@a.example/", "A\n\0b", Page("https://a.example/", "A \ufffdb")),
        ("https://a.example/", "x" * 999, Page("https://a.example/", "x" * 199 + "…")),
        ("javascript:alert(1)", "", None),
        ("https://[", "", None),
        ("https://a.example/" + "x" * 2000, "", None),
    ],
    ids=["query", "password", "long title", "javascript", "malformed", "long url"],
)
def test_context_has_locale_and_sanitized_page(chat, claude, customer, url, title, expected):
    recorded = []

    @chat.tool
    def record_context(ctx: Context) -> None:
        recorded.append((ctx.locale, ctx.page))

    customer.http.environ_base["HTTP_ACCEPT_LANGUAGE"] = "xx, fr-CA;q=0.8"
    call_tools(claude, customer, ToolCall("record_context"), page={"url": url, "title": title})
    assert recorded == [("fr", expected)]


def test_calls_of_one_step_run_concurrently(chat, claude, customer):
    barrier = Barrier(3, timeout=10)

    @chat.tool
    def wait_for_barrier(name: str) -> str:
        barrier.wait()
        return name

    calls = [ToolCall("wait_for_barrier", {"name": name}) for name in "abc"]
    assert [result["content"] for result in call_tools(claude, customer, *calls)] == ["a", "b", "c"]


def test_step_caps_call_count_and_total_result_size(chat, claude, customer):
    @chat.tool
    def read_file() -> str:
        return "語" * 10_000

    results = call_tools(claude, customer, *[ToolCall("read_file")] * 100)
    contents = [result["content"] for result in results]
    assert contents[:3] == ["語" * 10_000] * 3
    assert all("result is left out" in content for content in contents[3:20])
    assert contents[20:] == ["Not run: over 20 calls at once."] * 80


def test_progress_is_streamed_while_tool_runs(chat, claude, customer, gate):
    @chat.tool
    def count_stock(ctx: Context) -> None:
        ctx.progress("Halfway")
        gate.wait(10)

    claude.reply(ToolCall("count_stock"))
    claude.reply("Done.")
    assert customer.start_turn(until="tool_update").data["update"] == "Halfway"
    gate.set()
    assert customer.watch().done and "Step completed" in customer.get_page()


def test_card_template_is_autoescaped(chat, claude, customer, tmp_path):
    @dataclass
    class Basket:
        items: str  # Shadows dict.items in the template.

    (tmp_path / "basket.jinja").write_text("<u>{{ result.items }} {{ input.sku }}</u>")

    @chat.tool(card="basket.jinja")
    def get_basket(sku: str) -> Basket:
        return Basket("<i>")

    call_tools(claude, customer, ToolCall("get_basket", {"sku": "&"}))
    assert "<u>&lt;i&gt; &amp;</u>" in customer.get_page()


def test_failing_card_template_falls_back_to_status_line(chat, claude, customer, tmp_path):
    (tmp_path / "broken.html").write_text("{{ result.no.such }}")

    @chat.tool(card="broken.html")
    def get_basket() -> None: ...

    call_tools(claude, customer, ToolCall("get_basket"))
    assert "Step completed" in customer.get_page()
