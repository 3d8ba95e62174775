"""The launcher's unread badge, for a message that no tab has displayed."""

import httpx2
import pytest
from playwright.sync_api import expect

from chatapp.testing import ToolCall, Wait
from tests.browser.pages import ChatWidget, create_identity_token
from tests.support.waiting import wait_until


def test_badge_appears_and_clears_in_every_tab(widget, profile, host_site, claude, resume_event):
    claude.reply("One ", Wait(resume_event), "two.")
    other_tab = ChatWidget(profile.open_tab(host_site.origin))
    widget.open().ask_question()
    widget.close()
    other_tab.assert_unread_badge(visible=False)
    resume_event.set()
    widget.assert_unread_badge()
    other_tab.assert_unread_badge()
    ChatWidget(profile.open_tab(host_site.origin)).assert_unread_badge()
    other_tab.open().assert_finished_with("One two.")
    widget.assert_unread_badge(visible=False)


def test_badge_appears_if_question_arrives_after_navigation(widget, host_site, claude):
    claude.reply("Here you are.")
    pending_requests = []
    widget.page.route("**/chat/ask*", lambda route: pending_requests.append(route.request))
    widget.open().submit_question("Hello?")
    widget.close()
    wait_until(lambda: widget.page.evaluate("true") and pending_requests)
    url, headers, body = (
        pending_requests[0].url,
        pending_requests[0].headers,
        pending_requests[0].post_data,
    )
    with widget.page.expect_response("**/chat/news*"):
        widget.page.goto(f"{host_site.origin}/boots")
    httpx2.post(url, headers=headers, content=body, trust_env=False).raise_for_status()
    widget.assert_unread_badge()


def test_badge_appears_after_late_identify(profile, server, host_site, claude, resume_event):
    claude.reply("One ", Wait(resume_event), "two.")
    widget, identity = ChatWidget(profile.open_tab(host_site.origin)), create_identity_token()
    widget.call_api("identify", identity)
    widget.open().ask_question()
    widget.close()
    widget.page.goto(host_site.origin)
    widget.open().assert_empty()
    widget.close()
    resume_event.set()
    assert claude.requests[0].finished.wait(20)
    widget.assert_unread_badge(visible=False)
    widget.call_api("identify", identity)
    widget.assert_unread_badge()


def test_badge_appears_for_answer_after_approval(widget, claude, resume_event):
    claude.reply(ToolCall("cancel_order", {"order_id": "7"}))
    claude.reply(Wait(resume_event), "Done.")
    widget.open().ask_question()
    widget.get_button("Approve").click()
    widget.close()
    widget.assert_unread_badge(visible=False)
    resume_event.set()
    widget.assert_unread_badge()


@pytest.mark.parametrize("has_updates", [False, True])
def test_idle_conversation_is_checked_with_one_request(
    profile, create_profile, server, host_site, claude, has_updates
):
    claude.reply("First.")
    claude.reply("Second.")
    url = f"{host_site.origin}/?identity={create_identity_token()}"
    widget = ChatWidget(profile.open_tab(url)).open()
    widget.ask_question()
    widget.assert_finished_with("First.")
    widget.close()
    widget.page.goto("about:blank")
    if has_updates:
        other_device = ChatWidget(create_profile().open_tab(url)).open()
        other_device.assert_answer_contains("First.")
        other_device.ask_question()
        other_device.assert_finished_with("Second.")
    with widget.page.expect_response("**/widget/news.js*") as response_info:
        widget.page.goto(url)
    assert response_info.value.text() == f"export const hasUpdates={str(has_updates).lower()};"
    widget.assert_unread_badge(visible=has_updates)
    expect(widget.frame).to_have_count(int(has_updates))


def test_message_read_as_guest_stays_read_after_sign_in(widget, host_site, claude):
    claude.reply("Hello.")
    widget.open().ask_question()
    widget.assert_finished_with("Hello.")
    widget.close()
    widget.page.goto(f"{host_site.origin}/?identity={create_identity_token()}")
    wait_until(lambda: '"news"' in widget.read_storage("localStorage"))
    widget.assert_unread_badge(visible=False)
    widget.open().assert_answer_contains("Hello.")
