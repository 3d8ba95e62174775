"""The life cycle of one answer: the request, streaming, stop reasons and Stop."""

import ssl
from threading import Event

import pytest
import trustme

from chatapp.testing import FakeClaude, Finish, Text, Thinking, ToolCall, Wait
from tests.support.app import get_error
from tests.support.waiting import wait_until


def test_answer_streams_text_and_reports_usage(claude, customer):
    claude.reply(Thinking("hm"), "Hello, **Sam**.", Finish(input_tokens=7, output_tokens=5))
    turn = customer.ask()
    assert (turn.assistant_text, turn.finish_reason) == ("Hello, **Sam**.", "stop")
    assert turn.usage == {"promptTokens": 7, "completionTokens": 5, "totalTokens": 12}


@pytest.mark.parametrize(
    ("settings", "output_config"),
    [
        ({}, {"effort": "low"}),
        ({"CHAT_MODEL": "other"}, None),
        ({"CHAT_MODEL": "other", "CHAT_EFFORT": "high"}, {"effort": "high"}),
    ],
)
def test_effort_has_a_default_only_for_known_models(
    claude, create_harness, settings, output_config
):
    claude.reply("Hi")
    create_harness(**settings).create_customer().ask()
    assert claude.requests[0].body.get("output_config") == output_config


@pytest.mark.parametrize(("settings", "ttl"), [({}, "1h"), ({"CHAT_MODEL": "other"}, None)])
def test_system_prompt_with_instructions_is_cached(claude, create_harness, settings, ttl):
    claude.reply("Hi")
    create_harness(**settings).create_customer().ask()
    assert claude.requests[0].body["system"][0]["cache_control"].get("ttl") == ttl
    assert "Help Acme's customers." in claude.requests[0].system


def test_stop_keeps_partial_text_and_counts_its_tokens(claude, customer):
    claude.reply(Text("So far so good", size=99), Wait(Event()))
    customer.start_turn(until="text")
    customer.stop()
    assert claude.requests[0].disconnected.wait(10)
    turn = customer.watch()
    assert (turn.assistant_text, turn.stopped) == ("So far so good", True)
    assert turn.usage["promptTokens"] > 0 and turn.usage["completionTokens"] > 0
    assert "Stopped." in customer.get_page()


@pytest.mark.parametrize("earlier_answers", [0, 1], ids=["new connection", "reused connection"])
def test_stop_cancels_request_before_response_headers(claude, customer, earlier_answers):
    for _ in range(earlier_answers):
        claude.reply("Hi")
        customer.ask()
    claude.reply(Wait(Event()))
    customer.start_turn(until="run_started")
    wait_until(lambda: len(claude.requests) > earlier_answers)
    customer.stop()
    assert claude.requests[-1].disconnected.wait(10)
    assert customer.get_last_message()["status"] == "stopped"
    assert customer.watch().usage["promptTokens"] > 0
    claude.reply("Next")
    assert customer.ask().assistant_text == "Next"


def test_streaming_and_stop_work_over_tls(create_harness, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with FakeClaude(tls=context) as tls_claude:
        customer = create_harness(**tls_claude.settings).create_customer()
        tls_claude.reply(Text("word " * 400, pace=0.0005))
        assert customer.ask().assistant_text == "word " * 400
        tls_claude.reply("Wait", Wait(Event()))
        customer.start_turn(until="text")
        customer.stop()
        assert tls_claude.requests[1].disconnected.wait(10)


@pytest.mark.parametrize(
    ("stop_reason", "finish_reason", "notice"),
    [
        ("end_turn", "stop", None),
        ("stop_sequence", "stop", None),
        ("a_future_reason", "stop", None),
        ("max_tokens", "length", "cut short"),
        ("model_context_window_exceeded", "length", "cut short"),
        ("refusal", "content_filter", "declined to answer"),
        ("schema_enforcement_failed", None, "Something went wrong"),
    ],
)
def test_stop_reason_finishes_answer_without_running_tools(
    chat, claude, customer, stop_reason, finish_reason, notice
):
    runs = []

    @chat.tool
    def record_run() -> None:
        runs.append(True)

    claude.reply("Some text", ToolCall("record_run"), Finish(stop_reason))
    assert customer.ask().finish_reason == finish_reason
    page = customer.get_page()
    assert notice in page if notice else 'class="ending' not in page
    claude.reply("Next")
    assert customer.ask().done and not runs


def test_pause_turn_is_continued(claude, customer):
    claude.reply("One.", Finish("pause_turn"))
    claude.reply("Two.")
    assert customer.ask().assistant_text == "One.Two."


def test_pause_turn_that_cannot_be_replayed_finishes_answer(claude, customer):
    claude.reply("One.", ToolCall("truncated"), Finish("pause_turn"))
    assert customer.ask().done and len(claude.requests) == 1


def test_conversation_is_busy_while_an_answer_runs(claude, customer, gate):
    claude.reply("Hi", Wait(gate))
    customer.start_turn(until="text")
    assert get_error(customer.post("messages", text="More")) == (409, "busy")
    assert get_error(customer.post("retry")) == (409, "busy")
    assert (len(customer.get_messages()), len(claude.requests)) == (2, 1)


def test_repeated_message_id_is_idempotent(claude, customer, gate):
    claude.reply("Hi", Wait(gate), " there")
    for _ in range(2):
        customer.start_turn(until="text", id="m1")
    gate.set()
    assert customer.ask(id="m1").assistant_text == "Hi there"
    assert (len(customer.get_messages()), len(claude.requests)) == (2, 1)


def test_answer_timeout_cancels_request(claude, create_harness):
    claude.reply("Slow", Wait(Event()))
    turn = create_harness(CHAT_ANSWER_SECONDS=0.3).create_customer().ask()
    assert "took too long" in turn.error["message"]
    assert claude.requests[0].disconnected.wait(10)
