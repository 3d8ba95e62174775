"""After sign-out, expiry or a change of customer, the previous conversation is not shown."""

import time

import jwt
import pytest
from playwright.sync_api import expect

from chatapp.testing import Wait
from tests.browser.pages import IDENTITY_SECRET, ChatWidget, create_identity_token
from tests.support.waiting import wait_until

WRONG_SECRET = "another secret, also 32 characters"
DEFERRED_SCRIPT_TAG = """<script>onload = () => setTimeout(() => document.body.append(Object.assign(
  document.createElement("script"),
  { src: "CHAT_ORIGIN/chat/widget.js", onload() { %s } })))</script>"""
SIGN_OUT_SCRIPTS = {
    "signOut": "SupportChat.signOut()",
    "identify(null)": "SupportChat.identify(null)",
    "signOut, then identify(null)": "SupportChat.signOut(); SupportChat.identify(null)",
    "cleared storage": "SupportChat.signOut(); localStorage.clear(); sessionStorage.clear()",
}


@pytest.fixture
def identity():
    return create_identity_token()


def open_widget_as(profile, host_site, identity):
    return ChatWidget(profile.open_tab(f"{host_site.origin}/?identity={identity}")).open()


def add_private_content(widget, claude):
    claude.reply("A private answer.")
    widget.ask_question("A private question")
    widget.assert_finished_with("A private answer.")
    widget.save_draft("A private draft")
    return widget


def assert_signed_in(widget):
    expect(widget.root.locator("#chat[data-seen^=customer]")).to_be_attached()


def assert_no_private_content(widget):
    widget.assert_empty()
    expect(widget.textbox).to_have_value("")
    assert "private" not in widget.root.locator("body").inner_html()


@pytest.fixture
def customer_widget(profile, server, host_site, claude, identity):
    return add_private_content(open_widget_as(profile, host_site, identity), claude)


def test_customer_conversation_is_available_on_another_device(
    customer_widget, create_profile, host_site, claude, identity
):
    assert "is signed in" in claude.requests[0].system
    widget = ChatWidget(create_profile().open_tab(host_site.origin)).open()
    widget.assert_empty()
    widget.call_api("identify", identity)
    widget.assert_answer_contains("A private answer.")


def test_sign_out_clears_conversation_and_draft(customer_widget, host_site):
    customer_widget.call_api("signOut")
    assert_no_private_content(customer_widget)
    customer_widget.page.goto(host_site.origin)
    assert_no_private_content(customer_widget)


def test_token_expiry_clears_conversation_and_keeps_draft(
    profile, server, host_site, claude, identity
):
    profile.context.clock.install()
    customer_widget = add_private_content(open_widget_as(profile, host_site, identity), claude)
    customer_widget.page.clock.fast_forward("11:00")
    customer_widget.assert_empty()
    expect(customer_widget.notice).to_contain_text("sign in again")
    expect(customer_widget.textbox).to_have_value("A private draft")


def test_customer_change_during_answer_clears_conversation(
    customer_widget, claude, resume_event, identity
):
    claude.reply("More private ", Wait(resume_event), "words.")
    customer_widget.ask_question("Go on")
    customer_widget.assert_answer_contains("More private")
    customer_widget.call_api("identify", create_identity_token())
    customer_widget.assert_empty()
    resume_event.set()
    assert claude.requests[1].finished.wait(20)
    assert_no_private_content(customer_widget)
    customer_widget.call_api("identify", identity)
    customer_widget.assert_finished_with("More private words.")


@pytest.mark.parametrize("method", ["signOut", "identify"])
def test_identity_change_in_another_tab_clears_conversation(
    customer_widget, profile, host_site, identity, method
):
    other_tab = ChatWidget(profile.open_tab(f"{host_site.origin}/?identity={identity}"))
    customer_widget.assert_answer_contains("A private answer.")
    other_tab.call_api(method, create_identity_token())
    assert_no_private_content(customer_widget)


@pytest.mark.parametrize("method", ["signOut", "identify"])
def test_back_navigation_does_not_restore_previous_customer(
    customer_widget, host_site, identity, method
):
    customer_widget.page.goto(f"{host_site.origin}/account?identity={identity}")
    customer_widget.page.go_back()
    customer_widget.assert_answer_contains("A private answer.")
    customer_widget.page.go_forward()
    customer_widget.call_api(method, create_identity_token())
    customer_widget.page.go_back()
    assert_no_private_content(customer_widget)


@pytest.mark.parametrize("script_name", SIGN_OUT_SCRIPTS)
def test_late_identify_after_back_navigation_is_ignored(
    profile, server, host_site, claude, identity, script_name
):
    tag = DEFERRED_SCRIPT_TAG % f"SupportChat.identify('{identity}'); SupportChat.open()"
    customer_widget = add_private_content(
        ChatWidget(profile.open_tab(host_site.add_page(f"<link rel=icon href=data:,>{tag}"))),
        claude,
    )
    customer_widget.page.goto(host_site.origin)
    customer_widget.call_api("close")
    customer_widget.page.evaluate(SIGN_OUT_SCRIPTS[script_name])
    customer_widget.page.go_back()
    assert_no_private_content(customer_widget)
    assert "private" not in customer_widget.read_storage("sessionStorage")


def test_identify_after_popstate_is_ignored_until_user_input(customer_widget, identity):
    customer_widget.page.evaluate(
        "history.pushState(null, '', '/signed-out'); SupportChat.signOut()"
    )
    customer_widget.page.go_back()
    customer_widget.call_api("identify", identity)
    assert_no_private_content(customer_widget)
    customer_widget.page.mouse.click(5, 5)
    customer_widget.call_api("identify", identity)
    customer_widget.assert_answer_contains("A private answer.")


def test_guest_keeps_conversation_and_draft_on_sign_in(widget, host_site, claude, identity):
    add_private_content(widget.open(), claude).page.goto(f"{host_site.origin}/?identity={identity}")
    assert_signed_in(widget)
    widget.assert_answer_contains("A private answer.")
    expect(widget.textbox).to_have_value("A private draft")
    widget.page.goto(host_site.origin)
    assert_no_private_content(widget)


def test_sign_in_with_closed_widget_transfers_conversation(
    widget, create_profile, host_site, claude, identity
):
    add_private_content(widget.open(), claude).call_api("close")
    widget.page.goto(f"{host_site.origin}/?identity={identity}")
    assert_signed_in(widget)
    other_device = ChatWidget(create_profile().open_tab(widget.page.url)).open()
    other_device.assert_answer_contains("A private answer.")
    widget.page.goto(host_site.origin)
    assert_no_private_content(widget.open())


def test_identify_null_keeps_guest_conversation(widget, claude):
    add_private_content(widget.open(), claude).page.reload()
    widget.assert_answer_contains("A private answer.")
    widget.call_api("identify", None)
    widget.page.reload()
    widget.assert_answer_contains("A private answer.")
    expect(widget.textbox).to_have_value("A private draft")


def test_customer_draft_is_restored_by_late_identify(widget, host_site, claude, identity):
    widget.call_api("identify", identity)
    add_private_content(widget.open(), claude).page.goto(host_site.origin)
    assert_no_private_content(widget)
    widget.call_api("identify", identity)
    expect(widget.textbox).to_have_value("A private draft")


@pytest.mark.parametrize("attributes", ["", 'data-identity=""'], ids=["missing", "empty"])
def test_page_without_identity_signs_out_other_tabs_and_history(
    customer_widget, profile, host_site, attributes
):
    other_tab = ChatWidget(profile.open_tab(customer_widget.page.url)).open()
    other_tab.assert_answer_contains("A private answer.")
    customer_widget.page.goto(host_site.add_page(attributes=attributes))
    assert_no_private_content(other_tab)
    customer_widget.page.go_back()
    assert_no_private_content(customer_widget)


def test_empty_identity_signs_out_customer_from_identify_but_keeps_guest(
    widget, profile, host_site, claude, identity
):
    url = host_site.add_page(attributes='data-identity=""')
    add_private_content(widget.open(), claude).page.goto(url)
    widget.assert_answer_contains("A private answer.")
    widget.call_api("identify", identity)
    assert_signed_in(widget)
    profile.open_tab(url)
    assert_no_private_content(widget)


def test_sign_in_from_another_tab_reports_moved_chat_and_keeps_draft(
    widget, profile, host_site, claude, identity
):
    add_private_content(widget.open(), claude)
    unopened_tab = ChatWidget(profile.open_tab(host_site.origin))
    signed_in_tab = open_widget_as(profile, host_site, identity)
    expect(widget.notice).to_contain_text("your chat has moved")
    expect(widget.textbox).to_have_value("A private draft")
    expect(widget.textbox).to_be_disabled()
    unopened_tab.launcher.click()
    expect(unopened_tab.notice).to_contain_text("your chat has moved")

    widget.page.goto(signed_in_tab.page.url)
    widget.assert_answer_contains("A private answer.")
    expect(widget.textbox).to_have_value("A private draft")
    signed_in_tab.call_api("signOut")
    assert_no_private_content(unopened_tab)
    expect(unopened_tab.notice).to_be_empty()


def test_guest_draft_transfers_to_only_one_customer(chat, server):
    chat.fill_question("A private draft")
    for customer_id, expected in ("first", "A private draft"), ("second", ""):
        chat.page.context.add_cookies(
            [{"name": "customer", "value": customer_id, "url": server.url}]
        )
        chat.page.reload()
        expect(chat.textbox).to_have_value(expected)


def test_invalid_identity_keeps_guest_conversation(widget, profile, claude, identity):
    profile.allow_errors("status of 401|SupportChat.identify")
    add_private_content(widget.open(), claude)
    for invalid_identity in (create_identity_token(WRONG_SECRET), "not a JWT"):
        with widget.page.expect_console_message(
            lambda message: "SupportChat.identify" in message.text
        ):
            widget.call_api("identify", invalid_identity)
        widget.assert_answer_contains("A private answer.")
    widget.call_api("identify", identity)
    assert_signed_in(widget)
    widget.assert_answer_contains("A private answer.")
    expect(widget.textbox).to_have_value("A private draft")


def test_expired_identity_shows_notice_and_keeps_draft(
    customer_widget, profile, host_site, identity
):
    profile.allow_status(401)
    key = jwt.Key.from_secret(IDENTITY_SECRET)
    claims = jwt.decode(identity, key) | {"exp": time.time() - 600}
    customer_widget.page.goto(f"{host_site.origin}/?identity={jwt.encode(claims, key)}")
    expect(customer_widget.notice).to_contain_text("sign in again")
    customer_widget.page.goto(f"{host_site.origin}/?identity={identity}")
    customer_widget.assert_answer_contains("A private answer.")
    expect(customer_widget.textbox).to_have_value("A private draft")


def test_reloaded_script_tag_without_identity_signs_out(customer_widget, server):
    customer_widget.page.add_script_tag(url=f"{server.url}/widget.js")
    assert_no_private_content(customer_widget)


def test_concurrent_sign_outs_converge_on_one_guest(widget, profile, host_site, claude):
    tabs = [
        add_private_content(widget.open(), claude),
        ChatWidget(profile.open_tab(host_site.origin)).open(),
    ]
    pending_routes = []
    profile.context.route("**/api/visitors*", lambda route: pending_routes.append(route), times=2)
    widget.call_api("signOut")
    # Playwright runs route handlers only during one of its calls, such as count().
    wait_until(lambda: widget.frame.count() and len(pending_routes) == 2)
    for route in pending_routes:
        route.continue_()
    for tab in tabs:
        assert_no_private_content(tab)
    wait_until(lambda: tabs[0].get_cursor() == tabs[1].get_cursor() is not None)


def test_wrong_device_clock_does_not_expire_token(profile, server, host_site, claude, identity):
    profile.context.clock.install(time=time.time() + 86_400)
    widget = open_widget_as(profile, host_site, identity)
    widget.page.clock.fast_forward("01:00")
    add_private_content(widget, claude)
    assert "is signed in" in claude.requests[0].system


def test_invalid_identity_falls_back_to_guest_and_logs_error(widget, profile, claude):
    profile.allow_errors("status of 401|SupportChat.identify")
    widget.call_api("identify", create_identity_token(WRONG_SECRET))
    add_private_content(widget.open(), claude)
    assert "a guest" in claude.requests[0].system
    assert any("Signature verification failed" in error for error in profile.errors)
