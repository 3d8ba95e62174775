"""Without JavaScript, plain forms and page reloads provide the same features."""

import pytest
from playwright.sync_api import expect

from chatapp.testing import ToolCall, Wait
from tests.browser.pages import ChatPage
from tests.browser.shop import read_escalation_notes
from tests.support.waiting import wait_until


@pytest.fixture
def profile(create_profile):
    return create_profile(java_script_enabled=False, reduced_motion="reduce")


def submit_form(chat, text):
    chat.textbox.fill(text)
    chat.get_button("Send").click()


def assert_rejected(chat, text, message):
    submit_form(chat, text)
    expect(chat.notice).to_contain_text(message)
    expect(chat.textbox).to_have_value(text)


def test_answer_is_shown_by_page_reloads(chat, claude, resume_event):
    claude.reply("Line\n\n" * 40, "Half ", Wait(resume_event), "and the end.")
    submit_form(chat, "Hello?")
    chat.assert_answer_contains("Half")
    expect(chat.textbox).to_be_hidden()
    resume_event.set()
    chat.assert_finished_with("the end.")
    expect(chat.answer.get_by_text("the end.")).to_be_in_viewport()
    expect(chat.textbox).to_have_value("")


def test_suggestion_and_approval_forms_work(chat, claude):
    claude.reply(ToolCall("cancel_order", {"order_id": "7"}))
    claude.reply("Cancelled.")
    chat.get_button("Where is my order?").click()
    chat.assert_finished_with(
        "Cancel order 7?"
    )  # Until then, an automatic reload may drop a click.
    chat.get_button("Approve").click()
    chat.assert_finished_with("Cancelled.")


def test_client_tool_fails_immediately(chat, claude):
    claude.reply(ToolCall("get_cart"))
    claude.reply("I can't see it.")
    submit_form(chat, "My cart?")
    chat.assert_finished_with("I can't see it.")
    assert "scripts turned off" in claude.requests[1].results[0]["content"]


def test_repeated_approval_shows_answer_without_error(chat, profile, claude):
    claude.reply(ToolCall("cancel_order", {"order_id": "7"}))
    claude.reply("Cancelled.")
    submit_form(chat, "Cancel it")
    chat.assert_finished_with("Cancel order 7?")
    for tab in ChatPage(profile.open_tab(chat.page.url)), chat:
        tab.get_button("Approve").click()
        tab.assert_finished_with("Cancelled.")
        expect(tab.notice).to_be_empty()


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n ", "type a question"), ("</textarea>" + "x" * 8000, "8,000 characters")],
    ids=["blank", "long"],
)
def test_invalid_question_stays_in_textbox(chat, profile, text, message):
    profile.allow_status(4)
    assert_rejected(chat, text, message)


def test_draft_survives_rate_limit(profile, strict_server, claude):
    profile.allow_status(429)
    claude.reply("Hi.")
    chat = ChatPage(profile.open_tab(f"{strict_server.url}/"))
    submit_form(chat, "Hello?")
    chat.assert_finished_with("Hi.")
    assert_rejected(chat, "More?", "hourly limit")


def test_draft_survives_missing_cookie(chat, profile):
    profile.allow_status(4)
    profile.context.clear_cookies()
    assert_rejected(chat, "Still there?", "needs cookies")


def test_draft_rejected_during_answer_can_be_resubmitted(chat, profile, claude, resume_event):
    profile.allow_status(409)
    claude.reply("One ", Wait(resume_event), "two.")
    claude.reply("Three.")
    stale_tab = ChatPage(profile.open_tab(chat.page.url))
    submit_form(chat, "Hello?")
    chat.assert_answer_contains("One")
    assert_rejected(stale_tab, "Me too", "still in progress")
    resume_event.set()
    chat.assert_finished_with("two.")
    stale_tab.get_button("Send").click()
    stale_tab.assert_finished_with("Three.")


def test_draft_survives_locked_database(chat, profile, shared_deployment, claude):
    profile.allow_status(503)
    claude.reply("First.")
    claude.reply("Second.")
    submit_form(chat, "Yes")
    chat.assert_finished_with("First.")
    with shared_deployment.lock_database():
        assert_rejected(chat, "Yes", "try again")
    chat.get_button("Send").click()
    chat.assert_finished_with("Second.")


def test_escalation_note_survives_invalid_email(chat, profile, server):
    profile.allow_status(400)
    chat.get_button("Talk to a person").click()
    chat.page.get_by_label("Note").fill("Write to me")
    chat.page.get_by_label("Email address").fill("noor@nowhere")
    chat.get_button("Request a reply").click()
    expect(chat.notice).to_contain_text("email address like")
    chat.get_button("Talk to a person").click()
    chat.page.get_by_label("Email address").fill("noor@example.com")
    chat.get_button("Request a reply").click()
    expect(chat.log).to_contain_text("will reply to noor@example.com")
    chat.page.goto(chat.page.url)  # The confirmation page's URL must accept a GET.
    expect(chat.log).to_contain_text("will reply to noor@example.com")
    assert wait_until(lambda: read_escalation_notes(server.directory, "noor@")) == ["Write to me"]
