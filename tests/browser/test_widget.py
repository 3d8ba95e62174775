"""The widget on a cross-site host page."""

from urllib.parse import urlsplit

import httpx2
import pytest
from playwright.sync_api import expect

from chatapp.locales.catalogs import BUILTIN_LANGUAGES, load_builtin_catalog
from chatapp.testing import ToolCall, Wait
from tests.browser.pages import ChatWidget
from tests.support.waiting import wait_until

MAX_LOADER_BYTES = 3 * 1024
FULL_STORAGE_JS = """Object.defineProperty(window, "sessionStorage", {
  value: new Proxy({}, { set() { throw new Error("Full") } }) })"""
BLOCKED_STORAGE_JS = """for (const area of ["localStorage", "sessionStorage"])
  Object.defineProperty(window, area, { get() { throw new Error("Blocked") } })"""


def navigate_to_product(widget):
    widget.page.get_by_role("link", name="Boots").click()
    expect(widget.page.get_by_role("heading")).to_have_text("Store /boots")


def test_loader_makes_no_requests_and_stores_nothing_until_opened(profile, server, host_site):
    request_urls = []
    profile.context.on("request", lambda request: request_urls.append(request.url))
    widget = ChatWidget(profile.open_tab(host_site.origin))
    widget.launcher.hover()
    assert request_urls[1:] == [f"{server.url}/widget.js"]
    expect(widget.frame).to_have_count(0)
    assert widget.page.evaluate("localStorage.length + sessionStorage.length") == 0


@pytest.mark.parametrize("language", BUILTIN_LANGUAGES)
def test_loader_is_under_3_kib(server, language):
    headers = {"Accept-Language": language, "Accept-Encoding": "gzip"}
    response = httpx2.get(f"{server.url}/widget.js", headers=headers, trust_env=False)
    assert load_builtin_catalog(language)["unread"] in response.text
    assert response.num_bytes_downloaded < MAX_LOADER_BYTES


def test_widget_works_with_third_party_cookies_blocked(
    cookie_blocking_profile, server, host_site, claude
):
    widget = ChatWidget(cookie_blocking_profile.open_tab(host_site.origin)).open()
    with pytest.raises(Exception, match="Access is denied"):
        widget.log.evaluate("() => localStorage")
    assert (
        widget.log.evaluate("document.cookie = 'a=1; SameSite=None; Secure', document.cookie") == ""
    )
    claude.reply("It works.")
    widget.ask_question()
    widget.assert_finished_with("It works.")
    widget.save_draft("A draft")
    navigate_to_product(widget)
    widget.assert_finished_with("It works.")
    expect(widget.textbox).to_have_value("A draft")


@pytest.mark.parametrize("script", [BLOCKED_STORAGE_JS, FULL_STORAGE_JS], ids=["blocked", "full"])
def test_widget_works_without_host_storage(profile, server, host_site, claude, script):
    profile.context.add_init_script(script)
    widget = ChatWidget(profile.open_tab(host_site.origin)).open()
    claude.reply("It works.")
    widget.ask_question()
    widget.assert_finished_with("It works.")
    widget.call_api("signOut")
    widget.assert_empty()


def test_open_state_draft_and_answer_survive_navigation(widget, claude, resume_event):
    claude.reply("One ", Wait(resume_event), "two.")
    widget.open().ask_question()
    widget.save_draft("A draft")
    widget.assert_answer_contains("One")
    navigate_to_product(widget)
    widget.assert_answer_contains("One")
    expect(widget.textbox).to_have_value("A draft")
    expect(widget.textbox).not_to_be_focused()
    resume_event.set()
    widget.assert_answer_equals("One two.")
    widget.call_api("close")
    widget.page.reload()
    widget.assert_unread_badge(visible=False)
    expect(widget.frame).to_have_count(0)
    assert len(claude.requests) == 1


@pytest.mark.parametrize("navigates", [False, True], ids=["same page", "next page"])
def test_answer_finished_while_closed_shows_unread_badge(widget, claude, resume_event, navigates):
    claude.reply("One ", Wait(resume_event), "more\n\n" * 40, "The end.")
    widget.open().ask_question()
    widget.close()
    if navigates:
        navigate_to_product(widget)
    widget.assert_unread_badge(visible=False)
    resume_event.set()
    widget.assert_unread_badge()
    widget.open().assert_unread_badge(visible=False)
    expect(widget.answer.get_by_text("The end.")).to_be_in_viewport()


def test_new_chat_during_answer_clears_pending_state(widget, claude, resume_event):
    claude.reply("One ", Wait(resume_event))
    widget.open().ask_question()
    widget.assert_answer_contains("One")
    widget.get_button("New chat").click()
    widget.assert_empty()
    widget.close()
    widget.page.reload()
    widget.assert_unread_badge(visible=False)
    expect(widget.frame).to_have_count(0)


def test_client_tool_runs_in_host_page_while_closed(widget, claude, resume_event):
    claude.reply(Wait(resume_event), ToolCall("get_cart"))
    claude.reply("A tent.")
    widget.page.evaluate(
        "SupportChat.tool('get_cart', () => new Promise((resolve) => window.resolve = resolve))"
    )
    widget.open().ask_question()
    widget.call_api("close")
    resume_event.set()
    widget.page.wait_for_function("() => window.resolve")
    widget.assert_unread_badge(visible=False)
    widget.page.evaluate("resolve(document.title)")
    widget.assert_unread_badge()
    assert claude.requests[1].results[0]["content"] == "Store"


def test_throwing_host_tool_returns_error_result(widget, claude):
    claude.reply(ToolCall("get_cart"))
    claude.reply("Sorry.")
    widget.open().page.evaluate("SupportChat.tool('get_cart', () => { throw new Error('Gone') })")
    widget.ask_question()
    widget.assert_finished_with("Sorry.")
    assert "Gone" in claude.requests[1].results[0]["content"]


def test_question_includes_host_page_url_and_title(widget, claude):
    claude.reply("Yes.")
    widget.open().page.evaluate(
        "history.pushState(null, '', '/tents?key=1'); document.title = 'Tents'"
    )
    widget.launcher.focus()
    widget.textbox.click()
    with widget.page.expect_request("**/ask*") as request_info:
        widget.ask_question()
    fields = request_info.value.post_data_json
    assert (urlsplit(fields["page_url"])[2:4], fields["page_title"]) == (("/tents", ""), "Tents")
    widget.assert_finished_with("Yes.")


def test_widget_survives_body_swap_and_script_rerun(widget, server):
    widget.open().save_draft("A draft")
    widget.page.evaluate("document.body.replaceWith(document.createElement('body'))")
    widget.page.add_script_tag(url=f"{server.url}/widget.js")
    expect(widget.launcher).to_have_count(1)
    widget.call_api("open")
    expect(widget.textbox).to_have_value("A draft")


def test_widget_remounts_after_document_rerender(widget):
    widget.open().save_draft("A draft")
    widget.page.evaluate("document.documentElement.replaceChildren(document.head, document.body)")
    expect(widget.textbox).to_have_value("A draft")


def test_widget_is_keyboard_accessible(widget, claude):
    claude.reply(ToolCall("cancel_order", {"order_id": "7"}))
    claude.reply("Done.")
    press_key = widget.page.keyboard.press
    for key in ("Tab", "Tab", "Enter"):
        press_key(key)
    expect(widget.textbox).to_be_focused()
    widget.page.keyboard.type("Cancel it\n")
    widget.assert_finished_with("Cancel order 7?")
    for key in ("Shift+Tab", "Shift+Tab", "Enter"):
        press_key(key)
    widget.assert_finished_with("Done.")
    expect(widget.textbox).to_be_focused()
    press_key("Escape")
    expect(widget.frame).to_be_hidden()
    expect(widget.launcher).to_be_focused()
    press_key("Enter")
    expect(widget.textbox).to_be_focused()


def test_frame_is_focused_only_after_load(widget):
    pending_routes = []
    widget.page.route("**/chat/frame*", lambda route: pending_routes.append(route))
    widget.launcher.click()
    wait_until(lambda: widget.frame.count() and pending_routes)
    expect(widget.launcher).not_to_be_focused()  # An early Space would close the panel.
    expect(widget.frame).not_to_be_focused()
    pending_routes[0].continue_()
    expect(widget.textbox).to_be_focused()


def test_escape_does_not_close_widget_during_composition_or_dialog(widget, claude):
    claude.reply("Still here.")
    widget.open().textbox.dispatch_event("keydown", {"key": "Escape", "isComposing": True})
    widget.get_button("Talk to a person").click()
    widget.page.keyboard.press("Escape")
    expect(widget.root.get_by_role("dialog")).to_be_hidden()
    widget.ask_question()
    widget.assert_finished_with("Still here.")
    expect(widget.frame).to_be_visible()


def test_host_page_ignores_messages_from_other_frames(widget, host_site):
    widget.open().page.evaluate("SupportChat.tool('get_cart', () => window.ran = true)")
    widget.page.evaluate(
        "addEventListener('message', ({ data }) => window.received ||= data.close)"
    )
    with widget.page.expect_event("frameattached") as frame_info:
        widget.page.evaluate(
            """src => new Promise((onload) => document.body.append(
              Object.assign(document.createElement("iframe"), { src, onload, hidden: true })))""",
            host_site.other_origin,
        )
    frame_info.value.evaluate(
        """() => {
          parent.postMessage({ close: true, tool: "get_cart" }, "*", [new MessageChannel().port1]);
        }"""
    )
    widget.page.wait_for_function("() => window.received")
    expect(widget.launcher).to_have_attribute("aria-expanded", "true")
    assert widget.page.evaluate("window.ran") is None


def test_frame_ignores_messages_from_other_origins(widget, host_site, claude):
    claude.reply("Mine.")
    claude.reply("Still mine.")
    widget.open().ask_question()
    widget.assert_finished_with("Mine.")
    # Other windows cannot reach a frame in a shadow root, so these events are synthetic.
    widget.log.evaluate(
        """(_, origin) => {
          for (let heard = 0; heard < 200; heard++) {
            const data = { heard, state: { shared: {}, tools: [], colours: {} } };
            dispatchEvent(new MessageEvent("message", { source: parent, origin, data }));
          }
        }""",
        host_site.other_origin,
    )
    widget.ask_question("And now?")
    expect(widget.answers.locator(".prose")).to_have_text(["Mine.", "Still mine."])
