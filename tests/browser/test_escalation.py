"""The "Talk to a person" dialog."""

from playwright.sync_api import expect

from chatapp.testing import Fail, ToolCall
from tests.browser.shop import read_escalation_notes
from tests.support.waiting import wait_until


def test_escalation_works_without_model_and_after_invalid_email(chat, profile, server, claude):
    profile.allow_status(400)
    claude.reply(Fail(401))
    chat.ask_question()
    chat.assert_finished_with("couldn’t answer")
    chat.get_button("Talk to a person").click()
    dialog = chat.page.get_by_role("dialog", name="Talk to a person")
    expect(dialog.get_by_label("Email address")).to_be_focused()
    dialog.get_by_label("Email address").fill("kim@nowhere")
    dialog.get_by_label("Note").fill("Call me")
    chat.get_button("Request a reply").click()
    expect(dialog.get_by_role("alert")).to_contain_text("email address like")
    dialog.get_by_label("Email address").fill("kim@example.com")
    chat.get_button("Request a reply").click()
    expect(chat.log).to_contain_text("will reply to kim@example.com")
    expect(dialog).to_be_hidden()
    assert wait_until(lambda: read_escalation_notes(server.directory, "kim@")) == ["Call me"]


def test_note_draft_survives_navigation_until_submitted(widget, host_site):
    note_field = widget.root.get_by_label("Note")
    widget.open().get_button("Talk to a person").click()
    widget.root.get_by_label("Email address").fill("lee@example.com")
    note_field.fill("Half a thought")
    wait_until(lambda: "Half a thought" in widget.read_storage("sessionStorage"))
    widget.page.goto(f"{host_site.origin}/boots")
    widget.get_button("Talk to a person").click()
    expect(note_field).to_have_value("Half a thought")
    widget.get_button("Request a reply").click()
    expect(widget.log).to_contain_text("will reply to lee@example.com")
    wait_until(lambda: "Half a thought" not in widget.read_storage("sessionStorage"))


def test_escape_returns_focus_to_offer_button(chat, claude):
    claude.reply(ToolCall("offer_person"))
    claude.reply("Use the button.")
    chat.ask_question()
    chat.assert_finished_with("Use the button.")
    offer_button = chat.answer.get_by_role("button", name="Talk to a person")
    offer_button.press("Enter")
    expect(chat.page.get_by_role("dialog")).to_be_visible()
    chat.page.keyboard.press("Escape")
    expect(offer_button).to_be_focused()


def test_button_is_absent_without_escalation_handler(profile, strict_server):
    page = profile.open_tab(f"{strict_server.url}/")
    expect(page.get_by_role("button", name="New chat")).to_be_visible()
    expect(page.get_by_role("button", name="Talk to a person")).to_have_count(0)
