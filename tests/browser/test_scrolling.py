"""The log scrolls with the answer until the user scrolls up."""

import threading

import pytest
from playwright.sync_api import expect

from chatapp.testing import Text, Wait
from tests.browser.pages import PHONE_OPTIONS, ChatPage

PARAGRAPHS = "A paragraph.\n\n" * 30


def get_scroll_top(chat):
    return chat.log.evaluate("log => log.scrollTop")


def test_scrolling_up_pauses_auto_scroll_until_jump_button(chat, claude, resume_event):
    finish_event = threading.Event()
    more_text = Text(PARAGRAPHS, size=40, pace=0.02)
    claude.reply(
        PARAGRAPHS,
        "One. ",
        Wait(resume_event),
        more_text,
        "Two. ",
        Wait(finish_event),
        more_text,
        "Three.",
    )
    chat.ask_question()
    expect(chat.answer.get_by_text("One.")).to_be_in_viewport()
    expect(chat.get_button("Jump to latest")).to_be_hidden()
    chat.log.hover()
    chat.page.mouse.wheel(0, -10_000)
    expect(chat.get_button("Jump to latest")).to_be_visible()
    expect(chat.log).to_have_js_property("scrollTop", 0)
    resume_event.set()
    chat.assert_answer_contains("Two.")
    assert get_scroll_top(chat) == 0
    chat.get_button("Jump to latest").click()
    expect(chat.textbox).to_be_focused()
    finish_event.set()
    expect(chat.answer.get_by_text("Three.")).to_be_in_viewport()
    expect(chat.get_button("Jump to latest")).to_be_hidden()


@pytest.fixture
def scrolled_chat(chat, claude):
    claude.reply(PARAGRAPHS, "One.")
    chat.ask_question()
    chat.assert_finished_with("One.")
    expect(chat.answer.get_by_text("One.")).to_be_in_viewport()
    chat.log.press("Home")
    expect(chat.log).to_have_js_property("scrollTop", 0)
    return chat


def test_reload_scrolls_to_bottom(scrolled_chat):
    scrolled_chat.page.reload()
    expect(scrolled_chat.answer.get_by_text("One.")).to_be_in_viewport()


def test_new_question_scrolls_to_bottom(scrolled_chat, claude):
    claude.reply("Two.")
    scrolled_chat.ask_question("More?")
    expect(scrolled_chat.answer.get_by_text("Two.")).to_be_in_viewport()


def test_end_key_resumes_auto_scroll(chat, claude, resume_event):
    claude.reply(
        PARAGRAPHS, "One. ", Wait(resume_event), Text(PARAGRAPHS, size=40, pace=0.02), "Two."
    )
    chat.ask_question()
    expect(chat.answer.get_by_text("One.")).to_be_in_viewport()
    chat.log.press("Home")
    expect(chat.log).to_have_js_property("scrollTop", 0)
    resume_event.set()
    chat.log.press("End")
    expect(chat.answer.get_by_text("Two.")).to_be_in_viewport()


def test_answer_and_textbox_fit_small_viewport(create_profile, server, claude):
    claude.reply(PARAGRAPHS, f"{'x' * 200}\n\nThe end.")
    chat = ChatPage(create_profile(**PHONE_OPTIONS).open_tab(f"{server.url}/"))
    chat.ask_question("y" * 200)
    chat.assert_finished_with("The end.")
    chat.page.set_viewport_size({"width": 320, "height": 260})
    expect(chat.answer.get_by_text("The end.")).to_be_in_viewport(ratio=1)
    expect(chat.textbox).to_be_in_viewport(ratio=1)
    expect(chat.textbox).to_have_css("font-size", "16px")
    expect(chat.log).to_have_js_property("scrollWidth", 320)


def test_loading_earlier_messages_preserves_scroll_position(chat, claude):
    for index in range(27):
        claude.reply(f"Answer {index}.")
        chat.textbox.evaluate(
            "(field, text) => { field.value = text; field.form.requestSubmit() }",
            f"Question {index}",
        )
        chat.page.wait_for_function(
            "count => document.querySelectorAll('[aria-busy=false]').length === count",
            arg=index + 1,
        )
    chat.page.reload()
    expect(chat.questions).to_have_count(25)
    earlier_button, visible_answer = (
        chat.get_button("Show earlier messages"),
        chat.page.get_by_text("Answer 2."),
    )
    earlier_button.scroll_into_view_if_needed()
    initial_y = visible_answer.bounding_box()["y"]
    earlier_button.click()
    expect(chat.questions).to_have_text([f"Question {index}" for index in range(27)])
    assert abs(visible_answer.bounding_box()["y"] - initial_y) < 2
    expect(earlier_button).to_have_count(0)
    expect(chat.log).to_be_focused()
