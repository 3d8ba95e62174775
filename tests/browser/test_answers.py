"""Streaming, stopping, retrying and regenerating an answer."""

import threading

import pytest
from playwright.sync_api import expect

from chatapp.testing import Drop, Fail, Finish, Text, Thinking, ToolCall, Wait
from tests.support.processes import PROJECT_ROOT
from tests.support.waiting import wait_until

SPECIAL_CHARACTERS = (
    "Fish & chips &amp; a <b>tag</b>, \"quoted\" 'twice' &lt; 🥾 \u2028 on\r\ntwo lines > one "
)
LONG_LINE = "a_long_name = " * 20


def test_answer_shows_thinking_then_streams_then_finishes(chat, claude, resume_event):
    text_event = threading.Event()
    claude.reply(Thinking("Hm."), Wait(text_event), "It ships ", Wait(resume_event), "**today**.")
    expect(chat.page.get_by_text("AI assistant")).to_be_visible()
    chat.assert_empty()
    chat.get_button("Where is my order?").click()
    chat.assert_answer_contains("Thinking…")
    expect(chat.get_button("Where is my order?")).to_be_hidden()
    text_event.set()
    expect(chat.answer).to_have_text("It ships")
    expect(chat.answer).to_have_attribute("aria-busy", "true")
    expect(chat.get_button("Send")).to_be_hidden()
    resume_event.set()
    chat.assert_answer_equals("It ships today.")
    expect(chat.get_button("Stop")).to_be_hidden()
    chat.assert_same_after_reload()


@pytest.mark.parametrize(
    "text",
    [
        SPECIAL_CHARACTERS * 6,
        (PROJECT_ROOT / "bench/answers/typical.md").read_text(),
        f"```\n{SPECIAL_CHARACTERS * 6}\n```",
    ],
    ids=["words", "markdown", "code"],
)
def test_streamed_html_equals_reloaded_html(chat, claude, resume_event, text):
    claude.reply("Let me look. ", ToolCall("check_stock", {"sku": "tent"}))
    claude.reply(
        "So:\n\n", Wait(resume_event), Text(text, size=len(text) // 50, pace=0.02), "\n\nDone."
    )
    chat.ask_question(SPECIAL_CHARACTERS)
    chat.assert_answer_contains("So:")
    resume_event.set()
    chat.assert_finished_with("Done.")
    chat.assert_same_after_reload()


def test_text_appends_bypass_htmx(chat, claude, resume_event):
    finish_event = threading.Event()
    remaining_text = Text("words, **bold** words.\n\n- an item\n- and the last ", size=9, pace=0.07)
    claude.reply("First ", Wait(resume_event), remaining_text, Wait(finish_event))
    chat.ask_question()
    chat.assert_answer_contains("First")
    chat.page.evaluate(
        "swapped = []; addEventListener('htmx:after:swap', (e) => swapped.push(e.detail.ctx.text))"
    )
    resume_event.set()
    expect(chat.answer.locator("li")).to_have_text(["an item", "and the last"])
    swapped_html = chat.page.evaluate("swapped")
    finish_event.set()
    assert [html for html in swapped_html if html.count("beforeend") == html.count("hx-swap")] == []


def test_special_characters_are_escaped_while_streaming(chat, claude, resume_event):
    finish_event = threading.Event()
    claude.reply("Fish ", Wait(resume_event), '& chips < 5 > 4 &amp;lt; "so" ', Wait(finish_event))
    chat.ask_question()
    chat.assert_answer_contains("Fish")
    resume_event.set()
    expect(chat.answer).to_have_text('Fish & chips < 5 > 4 &lt; "so"')
    finish_event.set()


@pytest.mark.parametrize(
    ("first_item", "expected_text"),
    [
        (Thinking(), "Thinking…"),
        ("Half **bold and a [link](https://exa", "Half bold"),
        ("```py\nx = 1\ny", "x = 1"),
    ],
)
def test_stop_keeps_text_and_disconnects_from_model(
    chat, claude, resume_event, first_item, expected_text
):
    claude.reply(first_item, Wait(resume_event))
    chat.ask_question()
    chat.assert_answer_contains(expected_text)
    [request] = wait_until(lambda: claude.requests)
    chat.get_button("Stop").click()
    chat.assert_finished_with("Stopped.")
    assert request.disconnected.wait(20)
    expect(chat.textbox).to_be_focused()
    chat.assert_same_after_reload()


def test_stop_works_after_reload(chat, claude, resume_event):
    claude.reply("So far ", Wait(resume_event), "never")
    chat.ask_question()
    chat.assert_answer_contains("So far")
    chat.page.reload()
    chat.get_button("Stop").click()
    chat.assert_finished_with("Stopped.")
    resume_event.set()
    chat.assert_same_after_reload()
    chat.assert_answer_equals("So far")


def test_double_click_on_send_does_not_stop_answer(chat, claude, resume_event):
    claude.reply("One ", Wait(resume_event), "two")
    chat.textbox.fill("Hello?")
    chat.get_button("Send").click()
    chat.assert_answer_contains("One")
    request_urls = []
    chat.page.on("request", lambda request: request_urls.append(request.url))
    chat.page.mouse.down(click_count=2)
    chat.page.mouse.up(click_count=2)
    resume_event.set()
    chat.assert_answer_equals("One two")
    assert request_urls == []


@pytest.mark.parametrize("failure", [Fail(message="secret detail"), Drop()])
def test_retry_replaces_failed_attempt(chat, claude, failure):
    claude.reply("Half an ", failure)
    claude.reply("A whole answer.")
    chat.ask_question()
    chat.assert_finished_with("Something went wrong")
    assert "secret detail" not in chat.page.content()
    chat.get_button("Retry").click()
    chat.assert_answer_equals("A whole answer.")
    expect(chat.answers).to_have_count(1)
    chat.assert_same_after_reload()


def test_failure_before_first_token_is_retried_automatically(chat, claude):
    claude.reply(Fail())
    claude.reply("Here you are.")
    chat.ask_question()
    expect(chat.answer).to_have_text("Here you are.")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (["It began ", Finish("max_tokens")], "cut short"),
        ([Finish("refusal")], "declined to answer"),
    ],
)
def test_non_retryable_finish_reason_shows_message_without_retry_button(
    chat, claude, reply, message
):
    claude.reply(*reply)
    chat.ask_question()
    chat.assert_finished_with(message)
    expect(chat.get_button("Retry")).to_have_count(0)


def test_authentication_error_can_be_retried(chat, claude):
    claude.reply(Fail(401))
    claude.reply("Recovered.")
    chat.ask_question()
    chat.assert_finished_with("couldn’t answer this")
    chat.get_button("Retry").click()
    chat.assert_answer_equals("Recovered.")


@pytest.mark.parametrize("failure", [[Fail(400)], ["Half ", Drop()], [Finish("refusal")]])
def test_failed_regeneration_keeps_previous_answer(chat, claude, failure):
    for reply in ["Good."], failure, ["Better."]:
        claude.reply(*reply)
    chat.ask_question()
    chat.get_button("Regenerate").click()
    chat.assert_finished_with("this one stays")
    chat.assert_answer_equals("Good.")
    chat.assert_same_after_reload()
    chat.get_button("Regenerate").click()
    expect(chat.answers).to_have_text(["Better."])


def test_only_last_answer_can_be_regenerated(chat, claude):
    for text in ("First.", "Second.", "Better."):
        claude.reply(text)
    chat.ask_question("Yes")
    chat.assert_finished_with("First.")
    chat.ask_question("Yes")
    chat.assert_finished_with("Second.")
    chat.get_button("Regenerate").click()
    expect(chat.answers).to_have_text(["First.", "Better."])


def test_new_chat_stops_answer_and_clears_history(chat, claude, resume_event):
    claude.reply("Old ", Wait(resume_event))
    claude.reply("New.")
    chat.ask_question("Before")
    chat.assert_answer_contains("Old")
    chat.get_button("New chat").click()
    chat.assert_empty()
    assert claude.requests[0].disconnected.wait(20)
    chat.ask_question("After")
    chat.assert_finished_with("New.")
    assert len(claude.requests[1].messages) == 1
    chat.assert_same_after_reload()


def test_selection_and_horizontal_scroll_survive_updates(chat, claude, resume_event):
    remaining_text = Text(f"{LONG_LINE}\n```\n\nAnd **more** words. Done.", size=30, pace=0.02)
    claude.reply(
        f"Keep these words.\n\n```python\n{LONG_LINE}\n", Wait(resume_event), remaining_text
    )
    chat.ask_question()
    chat.assert_answer_contains(LONG_LINE.strip())  # A partial line would not overflow.
    chat.answer.locator("p").select_text()
    chat.answer.locator("pre").evaluate("pre => pre.scrollLeft = 120")
    resume_event.set()
    chat.assert_finished_with("Done.")
    with chat.page.expect_response("**/news") as response_info:
        chat.set_hidden(False)
    assert "hx-partial" not in response_info.value.text()
    assert chat.page.evaluate("getSelection().toString()") == "Keep these words."
    assert chat.answer.locator("pre").evaluate("pre => pre.scrollLeft") == 120


def test_streaming_code_block_keeps_its_dom_nodes(chat, claude, resume_event):
    lines = [f"line_{number} = {number}\n" for number in range(300)]
    claude.reply(
        "```\n", *lines[:2], Wait(resume_event), Text("".join(lines[2:]), 200, 0.02), "```\nDone."
    )
    chat.ask_question()
    chat.assert_answer_contains("line_1")
    first_line = chat.answer.locator("code > span").first.element_handle()
    resume_event.set()
    chat.assert_finished_with("Done.")
    assert first_line.evaluate("line => line.isConnected")


@pytest.mark.parametrize(
    "setup_script", ["", "delete Navigator.prototype.clipboard"], ids=["https", "http"]
)
def test_copy_button_copies_code(chat, claude, setup_script):
    claude.reply("```\na = 1\n```")
    chat.ask_question()
    chat.assert_finished_with("a = 1")
    chat.page.evaluate(setup_script or "0")
    chat.get_button("Copy").click()
    expect(chat.get_button("Copy")).to_have_attribute("data-copied", "")
    chat.textbox.press("Control+V")
    assert chat.textbox.input_value().strip() == "a = 1"


def test_model_output_cannot_load_resources_or_run_scripts(chat, claude):
    claude.reply(
        '![x](https://else.example/x.png) <img src="https://else.example/y" onerror="alert(1)"> '
        '<hx-partial hx-target="#ask" hx-swap="delete"></hx-partial> [a](https://else.example) End.'
    )
    chat.ask_question("<script>alert(1)</script>")
    chat.assert_finished_with("End.")
    expect(chat.questions).to_have_text(["<script>alert(1)</script>"])
    expect(chat.log.locator("img, script")).to_have_count(0)
    expect(chat.answer.locator(".link-host").last).to_have_text("(else.example)")
    expect(chat.textbox).to_be_visible()
