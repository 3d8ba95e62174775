"""Starting a new conversation, and reopening or deleting earlier ones."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import PHONE_OPTIONS, ChatPage, open_isolated_tab


def ask_and_wait(chat, claude, question):
    claude.reply(f"About {question}")
    chat.textbox.fill(question)
    chat.get_button("Send").click()
    chat.assert_finished_with(f"About {question}")


@pytest.fixture(params=[True, False], ids=["javascript", "no javascript"])
def history_page(request, create_profile, server, claude):
    chat = ChatPage(create_profile(java_script_enabled=request.param).open_tab(f"{server.url}/"))
    ask_and_wait(chat, claude, "tents")
    chat.get_button("New chat").click()
    chat.assert_empty()
    ask_and_wait(chat, claude, "boots")
    chat.get_button("Past chats").click()
    return chat


def test_earlier_conversation_can_be_opened_and_continued(history_page, claude):
    chat, items = history_page, history_page.page.get_by_role("listitem")
    expect(items).to_contain_text(["boots", "tents"])
    expect(items.first.locator("time")).to_contain_text("20")
    items.last.get_by_text("tents", exact=True).click()
    expect(chat.questions).to_have_text(["tents"])
    ask_and_wait(chat, claude, "pegs")
    chat.page.reload()
    expect(chat.questions).to_have_text(["tents", "pegs"])


def test_deleting_current_conversation_shows_empty_chat(history_page):
    history_page.get_button("Delete the chat “boots”").click()
    history_page.get_button("Delete").click()
    expect(history_page.page.get_by_role("listitem")).to_contain_text(["tents"])
    expect(history_page.page.get_by_role("listitem")).to_have_count(1)
    history_page.page.get_by_role("link", name="Back to the chat").click()
    history_page.assert_empty()


def test_double_click_on_delete_button_deletes_nothing(history_page):
    page = history_page.page
    page.set_viewport_size(PHONE_OPTIONS["viewport"])
    history_page.get_button("Delete the chat “boots”").dblclick()
    page.keyboard.press("Escape")
    history_page.get_button("Delete the chat “tents”").click()
    expect(page.get_by_role("alertdialog")).to_contain_text("can’t be undone")
    history_page.get_button("Cancel").click()
    expect(page.get_by_role("alertdialog")).to_have_count(0)
    history_page.get_button("Past chats").click()
    expect(page.get_by_role("listitem")).to_contain_text(["boots", "tents"])


def test_new_chat_keeps_draft_and_updates_other_tab(chat, profile, claude):
    ask_and_wait(chat, claude, "tents")
    other_tab = ChatPage(profile.open_tab(chat.page.url))
    chat.textbox.fill("Half a thought")
    chat.get_button("New chat").click()
    for tab in chat, other_tab:
        tab.assert_empty()
    expect(chat.textbox).to_have_value("Half a thought")


def test_question_from_stale_tab_goes_to_new_conversation(chat, profile, claude):
    ask_and_wait(chat, claude, "tents")
    stale_tab = open_isolated_tab(profile, chat.page.url)
    chat.get_button("New chat").click()
    chat.assert_empty()
    ask_and_wait(chat, claude, "boots")
    ask_and_wait(stale_tab, claude, "socks")
    expect(stale_tab.questions).to_have_text(["boots", "socks"])
