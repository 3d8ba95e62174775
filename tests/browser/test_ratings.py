"""Rating an answer."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import ChatPage
from tests.support.waiting import wait_until


def ask_and_wait(chat, claude):
    claude.reply("No idea.")
    chat.fill_question("Hello?")
    chat.get_button("Send").click()
    chat.assert_finished_with("No idea.")
    return chat


def test_rating_appears_in_other_tab(chat, profile, claude):
    other_tab = ChatPage(profile.open_tab(ask_and_wait(chat, claude).page.url))
    chat.get_button("Not helpful").click()
    expect(other_tab.get_button("Not helpful")).to_have_attribute("aria-pressed", "true")


def test_rating_keeps_focus_and_draft(chat, claude):
    ask_and_wait(chat, claude).fill_question("A draft")
    chat.get_button("Helpful").click()
    expect(chat.get_button("Helpful")).to_have_attribute("aria-pressed", "true")
    expect(chat.get_button("Helpful")).to_be_focused()
    expect(chat.textbox).to_have_value("A draft")


@pytest.mark.parametrize("has_javascript", [True, False], ids=["javascript", "no javascript"])
def test_rating_accepts_comment(create_profile, server, claude, has_javascript):
    chat = ask_and_wait(
        ChatPage(create_profile(java_script_enabled=has_javascript).open_tab(f"{server.url}/")),
        claude,
    )
    chat.get_button("Not helpful").click()
    chat.root.get_by_label("Comment").fill("It did not know")
    chat.get_button("Add comment").click()
    chat.assert_answer_contains("Thank you for your comment.")


def test_widget_rating_survives_reload(widget, claude):
    ask_and_wait(widget.open(), claude).get_button("Helpful").click()
    expect(widget.get_button("Helpful")).to_have_attribute("aria-pressed", "true")
    widget.page.reload()
    expect(widget.get_button("Helpful")).to_have_attribute("aria-pressed", "true")


def test_unsent_comment_survives_navigation(widget, claude):
    ask_and_wait(widget.open(), claude).get_button("Helpful").click()
    widget.root.get_by_text("Anything to add?").click()
    comment = widget.root.get_by_label("Comment")
    comment.fill("Half a comment")
    wait_until(lambda: "Half a comment" in widget.read_storage("sessionStorage"))
    widget.page.get_by_role("link", name="Boots").click()
    widget.page.wait_for_url("**/boots")
    expect(comment).to_be_visible()
    expect(comment).to_have_value("Half a comment")
