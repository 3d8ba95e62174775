"""The demo shop, with its scripted model."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import ChatPage, ChatWidget, find_axe_violations
from tests.browser.servers import NO_LIMITS
from tests.support.processes import Gunicorn

DEMO_APP = "chatapp.demo:create_app()"
RECORD_TEXTS_JS = """log => {
  window.recordedTexts = new Set();
  new MutationObserver(() => {
    recordedTexts.add(log.querySelector(".working")?.textContent);
    recordedTexts.add(log.querySelector(".prose")?.textContent);
  }).observe(log, { subtree: true, childList: true, characterData: true });
}"""


@pytest.fixture(scope="module")
def demo_server(tmp_path_factory):
    with Gunicorn(tmp_path_factory.mktemp("demo"), NO_LIMITS, DEMO_APP) as server:
        yield server


@pytest.fixture
def widget(profile, demo_server):
    return ChatWidget(profile.open_tab(demo_server.origin)).open()


def get_recorded_texts(widget):
    return widget.log.evaluate("() => [...recordedTexts].filter(Boolean)")


def test_order_lookup_shows_card_and_streams_answer(widget):
    expect(widget.root.get_by_text("scripted model")).to_be_visible()
    widget.log.evaluate(RECORD_TEXTS_JS)
    widget.get_button("Where is my order?").click()
    widget.assert_finished_with("anything else?")
    for text in ("Order 1001", "shipped", "Ridge 2 tent", "FH44719920", "Estimated delivery"):
        expect(widget.answer.locator(".card")).to_contain_text(text)
    assert len([text for text in get_recorded_texts(widget) if text.startswith("Order")]) > 1
    widget.assert_same_after_reload()


def test_stopped_answer_survives_reload(profile, demo_server):
    chat = ChatPage(profile.open_tab(f"{demo_server.url}/"))
    chat.log.evaluate(
        """log => new MutationObserver((_, observer) => {
          if (!log.querySelector(".prose")?.textContent) return;
          observer.disconnect();
          document.querySelector("#stop").click();
        }).observe(log, { subtree: true, childList: true })"""
    )
    chat.ask_question("Who are you?")
    chat.assert_finished_with("Stopped.")
    chat.assert_answer_contains("I'm")
    chat.assert_same_after_reload()


def test_cancellation_requires_approval_and_shows_progress(widget):
    widget.get_button("Cancel order 1002").click()
    widget.assert_finished_with("Cancel order 1002 and refund $79.00?")
    widget.log.evaluate(RECORD_TEXTS_JS)
    widget.get_button("Approve").click()
    widget.assert_finished_with("is refunded.")
    assert "Refunding the payment…" in get_recorded_texts(widget)
    expect(widget.answer.locator(".badge")).to_have_text("cancelled")


def test_cart_is_shared_between_tabs(widget, profile, demo_server):
    profile.allow_status(409)  # Both tabs try to claim the tool call, and one fails.
    other_tab = profile.open_tab(demo_server.origin)
    other_tab.get_by_role("button", name="Add to cart").first.click()
    expect(widget.page.locator("#cart")).to_have_text("1")
    widget.get_button("What is in my cart?").click()
    widget.assert_finished_with("$249")
    expect(widget.root.get_by_role("cell", name="Ridge 2 tent")).to_be_visible()


def test_return_request_is_handed_off_to_returns_agent(widget):
    widget.get_button("I want to return something").click()
    widget.assert_finished_with("Which order is it?")
    widget.assert_answer_contains("now with the returns AI assistant")
    widget.ask_question("0987")
    widget.assert_finished_with("Start a return for order 0987?")


def test_help_answer_cites_its_source(widget):
    widget.ask_question("How long is the warranty?")
    widget.assert_finished_with("at cost.")
    widget.assert_answer_contains("Sources")
    expect(widget.answer.get_by_role("link", name="Warranty and repairs")).to_have_count(2)


def test_product_question_uses_current_page(profile, demo_server):
    widget = ChatWidget(profile.open_tab(f"{demo_server.origin}/products/boots")).open()
    widget.ask_question("Do you have this in 44?")
    widget.assert_finished_with("Waterproof leather")
    expect(widget.answer.locator(".unavailable")).to_contain_text("44")
    expect(widget.answer.locator(".product img")).not_to_have_js_property("naturalWidth", 0)


def test_widget_uses_host_page_language(profile, demo_server):
    page = profile.open_tab(f"{demo_server.origin}/?lang=de")
    page.get_by_role("button", name="Support-Chat öffnen").click()
    chat = ChatWidget(page)
    expect(chat.root.get_by_text("Hallo! Ich kann")).to_be_visible()
    chat.get_button("Wo ist meine Bestellung?").click()
    expect(chat.log).to_contain_text("ist unterwegs")


def test_escalation_reaches_demo_inbox_without_promising_email(widget, profile):
    with profile.context.expect_page() as page_info:
        widget.page.get_by_role("link", name="Staff inbox").click()
    staff_page = page_info.value
    staff_page.wait_for_load_state()
    widget.ask_question("Can I talk to a person?")
    widget.answer.get_by_role("button", name="Talk to a person").click()
    expect(widget.root.locator("#person-intro")).to_have_text("Someone from our team is online.")
    widget.get_button("Request a reply").click()
    expect(widget.log).to_contain_text("Our team is online")
    staff_page.reload()
    staff_page.get_by_role("link", name="Can I talk to a person?").click()
    staff_page.get_by_role("button", name="Take over").click()
    staff_page.get_by_role("textbox", name="Reply").fill("Robin here.")
    staff_page.get_by_role("button", name="Send reply").click()
    expect(widget.root.get_by_role("article", name="Staff")).to_contain_text("Robin here.")


def test_conversation_is_restored_after_signing_in_again(widget, profile):
    profile.allow_status("40[14]")
    widget.ask_question("Order 0987")
    widget.assert_finished_with("delivered")
    for button in ("Sign out", "Sign in"):
        with widget.page.expect_navigation():
            widget.page.get_by_role("button", name=button).press("Enter")
    widget.page.goto(widget.page.url + "chat/")
    ChatPage(widget.page).assert_answer_contains("0987")


def test_sign_out_clears_conversation_in_every_tab(widget, profile, demo_server):
    profile.allow_status("40[14]")
    widget.ask_question("Show my orders")
    widget.assert_finished_with("most recent orders.")
    other_tab = ChatPage(profile.open_tab(f"{demo_server.url}/"))
    other_tab.assert_answer_contains("1001")
    widget.page.get_by_role("button", name="Sign out").press("Enter")
    expect(widget.page.get_by_role("button", name="Sign in")).to_be_visible()
    widget.assert_empty()
    other_tab.set_hidden(False)
    other_tab.assert_empty()
    widget.ask_question("Order 1001, kim@example.com")
    expect(widget.answer.locator(".card.error")).to_have_text("No order matches those details.")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_demo_has_no_axe_violations(create_profile, demo_server, scheme):
    profile = create_profile(color_scheme=scheme, viewport={"width": 1200, "height": 900})
    widget = ChatWidget(profile.open_tab(demo_server.origin)).open()
    widget.ask_question("Show my orders")
    widget.assert_finished_with("most recent orders.")
    assert [find_axe_violations(frame) for frame in widget.page.frames] == [[], []]
