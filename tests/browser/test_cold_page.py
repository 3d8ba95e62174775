"""An empty chat page is small, and lazily loads the stylesheet for answers."""

import httpx2
import pytest
from playwright.sync_api import expect

from tests.browser.pages import ChatPage

LAZY_STYLES_URL = "**/deferred.css"


def assert_answer_is_styled(chat):
    chat.assert_finished_with("Quoted.")
    expect(chat.answer.locator("blockquote")).to_have_css("border-left-width", "3px")


@pytest.mark.parametrize(("encoding", "max_bytes"), [("br", 25_000), ("gzip", 27_400)])
def test_cold_page_is_three_files_within_size_limit(chat, encoding, max_bytes):
    urls = chat.page.evaluate("performance.getEntries().map((entry) => entry.name)")
    responses = [
        httpx2.get(url, headers={"Accept-Encoding": f"{encoding}, gzip;q=0.5"}, trust_env=False)
        for url in urls
        if url.startswith("http")
    ]
    assert len(responses) == 3
    assert sum(response.num_bytes_downloaded for response in responses) < max_bytes


def test_lazy_styles_load_on_first_interaction(chat):
    with chat.page.expect_response(LAZY_STYLES_URL):
        chat.textbox.click()


def test_lazy_styles_load_when_other_tab_adds_message(chat, profile, claude):
    idle_tab = ChatPage(profile.open_tab(chat.page.url))
    claude.reply("> Quoted.")
    chat.ask_question()
    assert_answer_is_styled(idle_tab)


def test_lazy_styles_are_retried_after_failure(chat, profile, claude):
    profile.allow_errors()
    chat.page.route(LAZY_STYLES_URL, lambda route: route.abort())
    with chat.page.expect_event("requestfailed"):
        chat.textbox.click()
    chat.page.unroute(LAZY_STYLES_URL)
    claude.reply("> Quoted.")
    chat.ask_question()
    assert_answer_is_styled(chat)


def test_lazy_styles_load_without_javascript(create_profile, server):
    page = create_profile(java_script_enabled=False).open_tab("about:blank")
    with page.expect_response(LAZY_STYLES_URL):
        page.goto(f"{server.url}/")


@pytest.mark.parametrize("route_method", ["continue_", "abort"])
def test_unstyled_content_is_hidden_while_lazy_styles_load(chat, profile, claude, route_method):
    profile.allow_errors()
    pending_routes = []
    chat.page.route(LAZY_STYLES_URL, lambda route: pending_routes.append(route))
    claude.reply("> Quoted.")
    chat.ask_question()
    chat.assert_finished_with("Quoted.")
    question, answer = chat.page.locator(".message").all()
    expect(question).to_have_css("opacity", "1")
    expect(answer).to_have_css("height", "0px")
    chat.get_button("Past chats").click()
    expect(chat.page.locator("#past")).to_have_css("opacity", "0")
    getattr(pending_routes[0], route_method)()
    expect(chat.page.locator("#past")).to_have_css("opacity", "1")
    chat.page.locator("#past h2").click()  # A retry must not hide visible content.
    assert chat.page.locator("#past").evaluate("(node) => getComputedStyle(node).opacity") == "1"


def test_lazy_styles_do_not_affect_empty_chat(chat):
    get_styles_js = """() => [...document.querySelectorAll("body :not([hidden], dialog, dialog *)")]
      .map((element) => {
        const style = getComputedStyle(element);
        const values = [...style].map((name) => style.getPropertyValue(name));
        return [element.className, ...values].join();
      })"""
    initial_styles = chat.page.evaluate(get_styles_js)
    chat.page.evaluate("document.body.dispatchEvent(new Event('dragenter', { bubbles: true }))")
    chat.page.wait_for_function("() => document.querySelector('#later-styles').sheet")
    final_styles = chat.page.evaluate(get_styles_js)
    changed_classes = [
        old.split(",")[0]
        for old, new in zip(initial_styles, final_styles, strict=True)
        if old != new
    ]
    assert changed_classes == []
