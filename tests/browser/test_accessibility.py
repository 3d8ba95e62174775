"""Live region announcements, reduced motion, and axe-core checks."""

import pytest
from playwright.sync_api import expect

from chatapp.testing import Fail, Text, ToolCall, Wait
from tests.browser.pages import ChatPage, ChatWidget, find_axe_violations
from tests.support.waiting import wait_until

RECORD_ANNOUNCEMENTS_JS = """() => {
  window.announcements = [];
  new MutationObserver((mutations) => {
    const nodes = mutations.flatMap((mutation) => [...mutation.addedNodes]);
    announcements.push(...nodes.map((node) => node.data));
  }).observe(document.querySelector("[aria-live]"), { childList: true });
}"""


def get_announcements(chat):
    """Return the announcements except "Thinking…", which a fast answer may skip."""
    return [text for text in chat.page.evaluate("announcements") if text != "Thinking…"]


def test_status_and_answer_are_announced_once_as_plain_text(chat, claude, resume_event):
    claude.reply(Wait(resume_event), Text("It is **on its way** to [you](/you).", pace=0.02))
    chat.page.evaluate(RECORD_ANNOUNCEMENTS_JS)
    chat.ask_question()
    chat.assert_answer_contains("Thinking…")
    resume_event.set()
    chat.assert_finished_with("to you.")
    with chat.page.expect_response("**/news"):
        chat.set_hidden(False)
    assert chat.page.evaluate("announcements") == ["Thinking…", "It is on its way to you."]
    chat.page.reload()
    expect(chat.page.locator("[aria-live]")).to_be_empty()


def test_identical_answers_are_both_announced(chat, claude):
    chat.page.evaluate(RECORD_ANNOUNCEMENTS_JS)
    for _ in range(2):
        claude.reply("Yes.")
        chat.ask_question()
        chat.assert_finished_with("Yes.")
    assert get_announcements(chat) == ["Yes.", "Yes."]


def test_approval_and_progress_are_announced_without_repeats(chat, claude):
    claude.reply("I can do that.", ToolCall("cancel_order", {"order_id": "7", "seconds": 60}))
    chat.page.evaluate(RECORD_ANNOUNCEMENTS_JS)
    chat.ask_question()
    chat.assert_finished_with("Cancel order 7?")
    chat.get_button("Approve").click()
    chat.assert_answer_contains("Asking the warehouse")
    chat.get_button("Stop").click()
    chat.assert_finished_with("Stopped.")
    announcements = get_announcements(chat)
    assert "Cancel order 7?" in announcements[0]
    assert "Asking the warehouse" in announcements
    assert announcements[-1].endswith("Stopped.")
    assert " ".join(announcements).count("I can do that.") == 1


@pytest.mark.parametrize(("motion", "animation_count"), [("no-preference", 1), ("reduce", 0)])
def test_reduced_motion_disables_animations(chat, claude, resume_event, motion, animation_count):
    claude.reply(Wait(resume_event))
    chat.page.emulate_media(reduced_motion=motion)
    chat.ask_question()
    chat.assert_answer_contains("Thinking…")
    assert chat.page.evaluate("document.getAnimations().length") == animation_count
    wait_until(lambda: claude.requests)  # A late request would consume the next test's reply.


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_page_has_no_axe_violations(create_profile, server, claude, scheme):
    profile = create_profile(color_scheme=scheme, viewport={"width": 400, "height": 1400})
    profile.allow_status(400)
    chat = ChatPage(profile.open_tab(f"{server.url}/"))
    assert find_axe_violations(chat.page) == []
    claude.reply(
        ToolCall("search_help", {"query": "tent"}), ToolCall("check_stock", {"sku": "none"})
    )
    claude.reply("See [this](https://else.example):\n\n```py\nx = 1\n```\n", Fail())
    claude.reply(ToolCall("cancel_order", {"order_id": "7"}))
    chat.ask_question()
    chat.assert_finished_with("went wrong")
    chat.ask_question("Cancel it")
    chat.assert_finished_with("Cancel order 7?")
    chat.submit_question(" ")
    expect(chat.notice).not_to_be_empty()
    assert find_axe_violations(chat.page) == []
    chat.get_button("Talk to a person").click()
    assert find_axe_violations(chat.page) == []
    chat.page.goto(f"{server.url}/help/delivery")
    assert find_axe_violations(chat.page) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_widget_has_no_axe_violations(create_profile, server, host_site, scheme):
    widget = ChatWidget(create_profile(color_scheme=scheme).open_tab(host_site.origin)).open()
    assert [find_axe_violations(frame) for frame in widget.page.frames] == [[], []]
