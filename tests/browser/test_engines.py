"""The main flows in Firefox and WebKit, and each engine's real back/forward cache."""

import secrets

import pytest

from chatapp.testing import ToolCall, Wait
from tests.browser.engines import DRIVER_FACTORIES, BrowserWindow
from tests.browser.pages import create_identity_token
from tests.support.images import create_phone_photo, get_request_images


@pytest.fixture(scope="module", params=["firefox", "webkit"])
def engine(request):
    with DRIVER_FACTORIES[request.param]() as driver:
        yield driver


@pytest.fixture
def window(engine, server, host_site, claude):
    engine.set_window_size(900, 800)
    window = BrowserWindow(engine)
    # The browser is shared between tests. These pages run no script that could write to storage.
    for url in f"{server.url}/help/delivery", host_site.add_page(attributes='type="text/plain"'):
        window.open_url(url)
        engine.delete_all_cookies()
        window.run_script("localStorage.clear(); sessionStorage.clear()")
    return window


def test_answer_survives_reload_and_can_be_stopped(window, server, claude, resume_event):
    claude.reply("It is **on its way** ", Wait(resume_event))
    window.open_url(f"{server.url}/")
    window.ask_question("Where is it?")
    window.assert_log_contains("It is on its way")
    window.driver.refresh()
    window.assert_log_contains("It is on its way")
    window.click_button("Stop")
    window.assert_finished_with("Stopped.")


def test_approved_tool_call_runs(window, server, claude):
    claude.reply(ToolCall("cancel_order", {"order_id": "7"}))
    claude.reply("It is cancelled.")
    window.open_url(f"{server.url}/")
    window.ask_question("Cancel it")
    window.assert_finished_with("Cancel order 7?")
    window.click_button("Approve")
    window.assert_finished_with("It is cancelled.")


def test_escalation_dialog_focuses_first_field(window, server):
    window.open_url(f"{server.url}/")
    window.click_button("Talk to a person")
    assert window.run_script("return document.activeElement.type") == "email"


def test_widget_runs_host_page_tool(window, host_site, claude):
    claude.reply(ToolCall("get_cart"))
    claude.reply("A tent.")
    window.open_url(host_site.add_page("<style>div:empty { display: none }</style>"))
    window.switch_to_host_page()
    window.run_script("SupportChat.tool('get_cart', () => 'tent')")
    window.open_widget()
    window.ask_question("What is in my cart?")
    window.assert_finished_with("A tent.")
    assert claude.requests[1].results[0]["content"] == "tent"


def test_answer_finished_after_navigation_shows_unread_badge(
    window, host_site, claude, resume_event
):
    claude.reply("A tent, ", Wait(resume_event), "and a stove.")
    window.open_url(host_site.add_page())
    window.open_widget()
    window.ask_question("What do I need?")
    window.assert_log_contains("A tent,")
    window.click_button("Close support chat")
    window.switch_to_host_page()
    window.wait_until(
        lambda: window.find_widget_element("button").get_attribute("aria-expanded") == "false"
    )
    window.open_url(host_site.origin)
    resume_event.set()
    window.wait_until(
        lambda: window.find_widget_element("button").get_attribute("title") == "New answer"
    )
    window.open_widget()
    window.assert_finished_with("A tent, and a stove.")


def test_phone_photo_is_uploaded_upright(window, host_site, claude, tmp_path):
    claude.reply("That is a crack.")
    (photo := tmp_path / "mug.jpg").write_bytes(create_phone_photo())
    window.open_url(host_site.origin)
    window.open_widget()
    window.add_photo(photo)
    window.ask_question("Look")
    window.assert_finished_with("That is a crack.")
    width_script = "return document.querySelector('.photos img').naturalWidth"
    assert window.wait_until(lambda: window.run_script(width_script)) == 929
    assert get_request_images(claude.requests[0])[0].getpixel((460, 20))[1] < 20  # The top is red.


def test_empty_rtl_textbox_does_not_overflow(window, server):
    window.open_url(f"{server.url}/?lang=ar")
    assert window.run_script("return question.scrollWidth - question.clientWidth") == 0


def test_back_button_closes_fullscreen_widget(window, host_site):
    window.driver.set_window_size(500, 800)
    window.wait_until(lambda: window.run_script("return innerWidth <= 520"))
    window.open_url(
        url := host_site.add_page("<script>onpopstate = () => window.routed = true</script>")
    )
    window.open_widget()
    window.assert_log_contains("Hi! ")
    window.switch_to_host_page()
    window.run_script("history.back()")
    window.wait_until(
        lambda: window.find_widget_element("button").get_attribute("aria-expanded") == "false"
    )
    assert window.run_script("return [location.href, !!window.routed]") == [url, False]


@pytest.mark.parametrize("engine", ["firefox", "webkit", "chromium"], indirect=True, scope="module")
def test_page_from_bfcache_cannot_identify_signed_out_customer(window, host_site, claude):
    def navigate_away_and_back(script):
        window.switch_to_host_page()
        window.run_script("SupportChat.close(); window.isFromBfcache = true")
        window.run_script("location = arguments[0]", host_site.add_page())
        window.wait_until(
            lambda: window.run_script("return !window.isFromBfcache && !!window.SupportChat")
        )
        window.run_script(f"{script}; history.back()")
        window.wait_until(lambda: window.run_script("return location.href") == url)
        # Firefox reloads this page from its HTTP cache instead.
        assert window.run_script("return window.isFromBfcache") or window.driver.name == "firefox"
        window.open_widget()

    claude.reply("A private answer.")
    identity = create_identity_token()
    window.open_url(url := host_site.add_page(attributes=f'data-identity="{identity}"'))
    window.open_widget()
    window.ask_question("A question")
    window.assert_finished_with("A private answer.")
    navigate_away_and_back(f"SupportChat.identify('{identity}')")
    window.assert_log_contains("A private answer.")
    navigate_away_and_back("SupportChat.signOut(); localStorage.clear()")
    window.assert_log_contains("Hi! ")
    assert "private" not in window.get_log_text()
    window.switch_to_host_page()
    window.run_script("SupportChat.identify(arguments[0])", identity)
    assert "customer" not in window.run_script("return Object.values(localStorage).join()")


@pytest.mark.parametrize("engine", ["firefox", "webkit", "chromium"], indirect=True, scope="module")
def test_back_after_sign_out_restores_no_field(window, server, claude):
    def get_field_values():
        return window.run_script(
            "return [...document.querySelectorAll('input, textarea')].map((field) => field.value)"
        )

    def navigate_away_and_back(script, visitor_kind):
        window.run_script("location = arguments[0]", f"{server.url}/help/delivery")
        window.wait_until(lambda: window.find_element("body.document"))
        window.run_script(f"{script}; history.back()")
        window.wait_until(
            lambda: window.find_element(f"[data-seen^={visitor_kind}]").is_displayed()
        )
        window.wait_until(lambda: window.run_script("return document.readyState") == "complete")

    claude.reply("A private answer.")
    window.open_url(f"{server.url}/help/delivery")
    window.run_script(f"document.cookie = 'customer={secrets.token_hex(8)}; path=/'")
    window.open_url(f"{server.url}/")
    window.ask_question("A question")
    window.assert_finished_with("A private answer.")
    window.click_button("Not helpful")
    window.wait_until(lambda: window.find_element("[name=comment]")).send_keys("private comment")
    window.find_element("#question").send_keys("private question")
    window.click_button("Talk to a person")
    window.find_element("[name=note]").send_keys("private note")
    window.find_element("[name=email]").send_keys("private@example.com")

    navigate_away_and_back("", "customer")
    window.wait_until(lambda: sum("private" in value for value in get_field_values()) == 4)
    window.click_button("Talk to a person")
    window.find_element("[name=email]").send_keys("x")
    navigate_away_and_back("document.cookie = 'customer=; path=/; max-age=0'", "guest")
    assert [value for value in get_field_values() if "private" in value] == []
    assert "private" not in window.get_log_text()
