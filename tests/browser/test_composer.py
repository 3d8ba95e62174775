"""The composer: keyboard input, drafts, rejected questions and network failures."""

import pytest
from playwright.sync_api import expect

from chatapp.testing import ToolCall, Wait
from tests.browser.pages import ChatPage

PROXY_RESPONSE = {"status": 502, "content_type": "text/html", "body": "<h1>Bad Gateway</h1>"}
FAULTS = {
    "network error": lambda route: route.abort(),
    "502": lambda route: route.fulfill(**PROXY_RESPONSE),
    "captive portal": lambda route: route.fulfill(**PROXY_RESPONSE | {"status": 200}),
    "lost response": lambda route: (route.fetch(), route.abort()),
}


def test_shift_enter_inserts_newline_and_enter_submits(chat, claude):
    claude.reply("Hi.")
    chat.textbox.fill("One")
    chat.textbox.press("Shift+Enter")
    chat.textbox.press_sequentially("two")
    chat.textbox.press("Enter")
    chat.assert_finished_with("Hi.")
    assert [request.question for request in claude.requests] == ["One\ntwo"]
    expect(chat.textbox).to_have_value("")
    expect(chat.textbox).to_be_focused()


def test_textbox_direction_follows_page_then_text(profile, server):
    chat = ChatPage(profile.open_tab(f"{server.url}/?lang=ar"))
    expect(chat.page.locator("#question")).to_have_css("direction", "rtl")
    chat.page.locator("#question").fill("Hello")
    expect(chat.page.locator("#question")).to_have_css("direction", "ltr")


def test_enter_does_not_submit_during_ime_composition(chat, claude):
    claude.reply("はい。")
    chat.textbox.focus()
    cdp_session = chat.page.context.new_cdp_session(chat.page)
    cdp_session.send(
        "Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3}
    )
    cdp_session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
    cdp_session.send("Input.insertText", {"text": "日本"})
    chat.textbox.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})  # As Safari does.
    chat.textbox.press_sequentially("?")
    chat.textbox.press("Enter")
    chat.assert_finished_with("はい。")
    expect(chat.questions).to_have_text(["日本?"])


@pytest.mark.parametrize("has_field_sizing", [True, False], ids=["field-sizing", "without"])
def test_textbox_grows_with_text_and_shrinks_on_submit(chat, claude, has_field_sizing):
    if not has_field_sizing:
        chat.page.add_init_script("CSS.supports = () => false")
        chat.page.reload()
        chat.textbox.evaluate("box => box.style.fieldSizing = 'fixed'")
    claude.reply("Hi.")
    empty_height = chat.textbox.bounding_box()["height"]
    chat.textbox.fill("1\n2\n3\n4")
    assert chat.textbox.bounding_box()["height"] > 2 * empty_height
    chat.textbox.press("Enter")
    expect(chat.textbox).to_have_css("height", f"{empty_height:g}px")
    chat.assert_finished_with("Hi.")


def test_draft_persists_until_submitted(chat, claude, resume_event):
    claude.reply("One ", Wait(resume_event), "two")
    claude.reply("Three")
    chat.ask_question()
    chat.submit_question("And then?")
    resume_event.set()
    chat.assert_finished_with("two")
    chat.page.reload()
    expect(chat.textbox).to_have_value("And then?")
    expect(chat.questions).to_have_count(1)
    chat.get_button("Send").click()
    chat.assert_finished_with("Three")
    chat.page.reload()
    expect(chat.textbox).to_have_value("")


def test_text_typed_during_slow_request_is_kept(chat, claude):
    claude.reply("Hi.")
    pending_routes = []
    chat.page.route("**/ask", lambda route: pending_routes.append(route))
    with chat.page.expect_request("**/ask"):
        chat.submit_question("First")
    chat.textbox.press("Enter")
    chat.textbox.press_sequentially("Next")
    [route] = pending_routes
    route.continue_()
    chat.assert_finished_with("Hi.")
    expect(chat.textbox).to_have_value("Next")


@pytest.mark.parametrize("fault", FAULTS)
def test_question_is_stored_once_after_network_fault(chat, profile, claude, fault):
    profile.allow_errors()
    claude.reply("Got it.")
    chat.page.route("**/ask", FAULTS[fault], times=1)
    chat.ask_question()
    chat.assert_finished_with("Got it.")
    expect(chat.textbox).to_have_value("")
    assert "Bad Gateway" not in chat.page.content()
    chat.assert_same_after_reload()
    assert len(claude.requests) == 1


def test_failed_question_stays_in_draft_and_can_be_resubmitted(chat, profile, claude):
    profile.allow_errors()
    claude.reply("Got it.")
    chat.page.route("**/ask", FAULTS["lost response"])
    chat.page.route("**/news", FAULTS["network error"])
    chat.submit_question("Hello?")
    expect(chat.notice).to_contain_text("didn’t go through")
    expect(chat.textbox).to_have_value("Hello?")
    chat.page.unroute("**/ask")
    chat.textbox.press("Enter")
    chat.assert_finished_with("Got it.")
    expect(chat.notice).to_be_empty()
    assert len(claude.requests) == 1


@pytest.mark.parametrize("reload", [False, True], ids=["poll", "reload"])
def test_draft_is_cleared_when_question_appears_after_lost_response(chat, profile, claude, reload):
    profile.allow_errors()
    claude.reply("Got it.")
    chat.page.route("**/ask", FAULTS["lost response"])
    chat.page.route("**/news", FAULTS["network error"])
    chat.submit_question("Hello?")
    expect(chat.notice).to_contain_text("didn’t go through")
    if reload:
        chat.page.reload()
    else:
        chat.page.unroute("**/news")
    chat.assert_finished_with("Got it.")
    expect(chat.notice).to_be_empty()
    expect(chat.textbox).to_have_value("")


def test_network_error_of_stop_is_cleared_when_answer_finishes(chat, profile, claude, resume_event):
    profile.allow_errors()
    claude.reply("One ", Wait(resume_event), "two.")
    chat.ask_question()
    chat.page.route("**/stop", FAULTS["network error"])
    chat.get_button("Stop").click()
    expect(chat.notice).to_contain_text("didn’t go through")
    resume_event.set()
    chat.assert_finished_with("One two.")
    expect(chat.notice).to_be_empty()


def test_network_error_is_cleared_when_lost_approval_takes_effect(chat, profile, claude):
    profile.allow_errors()
    claude.reply(ToolCall("cancel_order", {"order_id": "7"}))
    claude.reply("It is cancelled.")
    chat.ask_question()
    chat.assert_finished_with("Cancel order 7?")
    chat.page.route("**/resume", FAULTS["lost response"])
    chat.page.route("**/news", FAULTS["network error"])
    chat.get_button("Approve").click()
    expect(chat.notice).to_contain_text("didn’t go through")
    chat.page.unroute("**/news")
    chat.assert_finished_with("It is cancelled.")
    expect(chat.notice).to_be_empty()


def test_enter_during_answer_shows_busy_notice(chat, claude, resume_event):
    claude.reply("One ", Wait(resume_event), "two.")
    chat.ask_question()
    chat.submit_question("And then?")
    expect(chat.notice).to_contain_text("still in progress")
    resume_event.set()
    expect(chat.notice).to_be_empty()
    expect(chat.textbox).to_have_value("And then?")


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [("  ", 400, "type a question"), ("x" * 8001, 413, "8,000 characters")],
    ids=["blank", "long"],
)
def test_invalid_question_is_rejected_and_stays_in_textbox(chat, profile, text, status, message):
    profile.allow_status(status)
    chat.submit_question(text)
    expect(chat.notice).to_contain_text(message)
    expect(chat.textbox).to_have_value(text)
    chat.assert_empty()


def test_forged_token_is_rejected(chat, profile):
    profile.allow_status(401)
    [cookie] = profile.context.cookies()
    profile.context.add_cookies([cookie | {"value": cookie["value"][:-8] + "AAAAAAAA"}])
    chat.submit_question("Hello?")
    expect(chat.notice).to_contain_text("not valid")
    expect(chat.textbox).to_have_value("Hello?")


def test_other_visitors_conversation_is_rejected_and_cleared(chat, profile, create_profile, claude):
    profile.allow_status(404)
    claude.reply("Private.")
    chat.ask_question()
    chat.assert_finished_with("Private.")
    other_profile = create_profile()
    other_profile.open_tab(chat.page.url)
    profile.context.add_cookies(other_profile.context.cookies())
    chat.submit_question("More?")
    expect(chat.notice).to_contain_text("no such conversation")
    expect(chat.textbox).to_have_value("More?")
    chat.set_hidden(False)
    chat.assert_empty()
    expect(chat.textbox).to_have_value("")


def test_cross_site_form_is_rejected(chat, profile, host_site):
    profile.allow_status(403)
    action = chat.textbox.evaluate("box => box.form.action")
    page = profile.open_tab(host_site.origin)
    page.set_content(f'<form method="post" action="{action}"><button name="text" value="Hi">')
    page.locator("form button").click()
    expect(page.get_by_role("alert")).to_contain_text("not allowed")
    chat.page.reload()
    chat.assert_empty()


def test_rate_limit_error_shows_retry_time(profile, strict_server, claude):
    profile.allow_status(429)
    claude.reply("Hi.")
    chat = ChatPage(profile.open_tab(f"{strict_server.url}/"))
    chat.ask_question()
    chat.assert_finished_with("Hi.")
    chat.submit_question("More?")
    expect(chat.notice).to_contain_text("come back in 60 minutes")
    expect(chat.textbox).to_have_value("More?")
