"""The widget on host pages with their own styles, policies and routers, and the tag's options."""

import pytest
from playwright.sync_api import expect

from chatapp.locales.catalogs import load_builtin_catalog
from tests.browser.pages import (
    DARK_BACKGROUND,
    LIGHT_BACKGROUND,
    PHONE_OPTIONS,
    ChatPage,
    ChatWidget,
)
from tests.support.waiting import wait_until

SCREEN_RECT = {"x": 0, "y": 0, **PHONE_OPTIONS["viewport"]}
COOKIE_BANNER_HTML = (
    '<div style="position:fixed;z-index:2147483647;inset:auto 0 0;height:100px;background:#eee">'
)
CONFLICTING_CSS = [
    "div:empty, :not(:defined), button, iframe, [popover] { display: none !important }",
    "html > :not(body) { display: none !important; opacity: 0 !important }",
    "* { position: relative !important; z-index: 1; overflow: hidden; transform: scale(1) }",
    "html { transform: translateZ(0); filter: blur(0); contain: paint; height: 3000px }",
    "html { zoom: 0.5; font-size: 62.5%; pointer-events: none; visibility: hidden }",
    "html { writing-mode: vertical-rl; direction: rtl }",
]
SET_LANGUAGE_JS = "document.documentElement.lang = '{}'"
# As on iOS: the layout viewport keeps its size, while the visual viewport shrinks and moves.
OPEN_KEYBOARD_JS = """() => {
  Object.defineProperties(visualViewport, { height: { value: 330 }, offsetTop: { value: 120 } });
  visualViewport.dispatchEvent(new Event("resize"));
}"""


@pytest.fixture
def phone_profile(create_profile, server):
    return create_profile(**PHONE_OPTIONS)


def get_screen_rect(locator):
    """Return the rectangle of `locator` in screen pixels, independent of zoom and scroll."""
    return locator.evaluate(
        """(element) => {
          const { x, y, width, height } = element.getBoundingClientRect();
          const { offsetLeft, offsetTop, scale } = visualViewport;
          const rect = { x: x - offsetLeft, y: y - offsetTop, width, height };
          for (const key in rect) rect[key] = Math.round(rect[key] * scale);
          return rect;
        }"""
    )


def assert_fits_viewport(widget):
    expect(widget.launcher).to_be_visible()
    assert get_screen_rect(widget.launcher) == {"x": 284, "y": 564, "width": 56, "height": 56}
    widget.page.touchscreen.tap(312, 592)
    expect(widget.textbox).to_be_visible()
    assert get_screen_rect(widget.frame) == SCREEN_RECT
    widget.call_api("close")


@pytest.mark.parametrize("css", CONFLICTING_CSS)
def test_host_css_cannot_hide_cover_or_resize_widget(phone_profile, host_site, css):
    page = phone_profile.open_tab(host_site.add_page(f"<style>{css}</style>"))
    page.wait_for_function("() => window.SupportChat")
    page.evaluate(
        "html => document.documentElement.insertAdjacentHTML('beforeend', html)", COOKIE_BANNER_HTML
    )
    assert_fits_viewport(ChatWidget(page))


def test_widget_is_on_top_without_popover_api(phone_profile, host_site):
    phone_profile.context.add_init_script("delete HTMLElement.prototype.showPopover")
    style = "<style>div { position: relative; z-index: 1 } div:empty { display: none }</style>"
    assert_fits_viewport(
        ChatWidget(
            phone_profile.open_tab(host_site.add_page(f"{style}{COOKIE_BANNER_HTML}Cookies</div>"))
        )
    )


@pytest.mark.parametrize("direction", ["ltr", "rtl"])
def test_widget_fits_page_wider_than_screen(phone_profile, host_site, direction):
    html = f'<html dir="{direction}"><p style="width:900px;height:3000px">Size chart</p>'
    widget = ChatWidget(phone_profile.open_tab(host_site.add_page(html)))
    assert_fits_viewport(widget)
    widget.page.evaluate("document.querySelector('p').scrollIntoView({ inline: 'end' })")
    wait_until(lambda: get_screen_rect(widget.launcher)["x"] == 284)


def test_widget_fits_page_without_viewport_meta_tag(phone_profile, host_site):
    html = '<link rel="icon" href="data:,"><script src="CHAT_ORIGIN/chat/widget.js"></script>'
    widget = ChatWidget(phone_profile.open_tab(host_site.add_page(html)))
    wait_until(lambda: get_screen_rect(widget.launcher)["width"] == 56)
    widget.call_api("open")
    expect(widget.textbox).to_be_visible()
    assert get_screen_rect(widget.frame) == SCREEN_RECT


def test_widget_works_under_strict_content_security_policy(phone_profile, host_site, server):
    policy = (
        f"default-src 'none'; img-src data:; script-src {server.origin}; "
        f"frame-src {server.origin}; require-trusted-types-for 'script'"
    )
    assert_fits_viewport(
        ChatWidget(
            phone_profile.open_tab(host_site.add_page(headers={"Content-Security-Policy": policy}))
        )
    )


def test_data_side_and_data_bottom_position_widget(profile, server, host_site):
    widget = ChatWidget(
        profile.open_tab(host_site.add_page(attributes='data-side="left" data-bottom="90"'))
    ).open()
    assert widget.launcher.bounding_box() == {"x": 20, "y": 454, "width": 56, "height": 56}
    assert widget.frame.bounding_box() == {"x": 20, "y": 20, "width": 400, "height": 422}


def test_host_button_opens_widget_without_launcher(profile, server, host_site):
    button = '<button onclick="SupportChat.open()">Help</button>'
    widget = ChatWidget(profile.open_tab(host_site.add_page(button, 'data-launcher="none"')))
    widget.page.get_by_role("button", name="Help").click()
    expect(widget.textbox).to_be_focused()
    expect(widget.launcher).to_be_hidden()
    widget.close()
    expect(widget.launcher).to_be_hidden()
    expect(widget.page.get_by_role("button", name="Help")).to_be_focused()


@pytest.mark.parametrize(("style", "height"), [("height:420px", 420), ("", 600)])
def test_inline_widget_fills_its_container(phone_profile, host_site, claude, style, height):
    claude.reply("Right here.")
    html = f'<style>div:empty {{ display: none }}</style><div id="help" style="{style}"></div>'
    widget = ChatWidget(phone_profile.open_tab(host_site.add_page(html, 'data-inline="#help"')))
    widget.ask_question()
    widget.assert_finished_with("Right here.")
    assert widget.frame.bounding_box() == {"x": 8, "y": 8, "width": 344, "height": height}
    expect(widget.launcher).to_be_hidden()
    expect(widget.get_button("Close support chat")).to_be_hidden()
    assert widget.page.evaluate("history.state") is None


def test_missing_inline_container_falls_back_to_launcher(phone_profile, host_site):
    widget = ChatWidget(
        phone_profile.open_tab(host_site.add_page(attributes='data-inline="#help"'))
    )
    expect(widget.launcher).to_have_attribute("aria-expanded", "false")


def test_theme_matches_host_page_unless_tag_sets_one(profile, server, host_site):
    page = profile.open_tab(host_site.origin)
    ChatWidget(page).open()
    for color_scheme, css, tag, color in [
        ("dark", "", "", LIGHT_BACKGROUND),
        ("light", "body { background: oklch(0.2 0 0) }", "", DARK_BACKGROUND),
        (
            "light",
            "body { background: linear-gradient(#000, #222); color: #eee }",
            "",
            DARK_BACKGROUND,
        ),
        ("dark", "html { color-scheme: light dark }", "", DARK_BACKGROUND),
        ("light", "", 'data-theme="dark"', DARK_BACKGROUND),
        ("dark", "", 'data-theme="auto"', DARK_BACKGROUND),
        ("dark", "html { background: #000 }", 'data-theme="light"', LIGHT_BACKGROUND),
    ]:
        page.emulate_media(color_scheme=color_scheme)
        page.goto(host_site.add_page(f"<style>{css}</style>", tag))
        ChatWidget(page).assert_empty()
        expect(ChatWidget(page).root.locator("#chatapp")).to_have_css("background-color", color)


def test_language_precedence_is_tag_then_page_then_browser(create_profile, server, host_site):
    page = create_profile(locale="fr").open_tab("about:blank")
    for html, tag, language in [
        ("", "", "fr"),
        ('<html lang="de-AT">', "", "de"),
        ('<html lang="de">', 'data-lang="ar"', "ar"),
        ('<html lang="xx">', "", "fr"),
    ]:
        page.goto(host_site.add_page(html, tag))
        launcher = page.locator("support-chat").get_by_role("button")
        expect(launcher).to_have_accessible_name(load_builtin_catalog(language)["open_chat"])
        launcher.click()
        ChatWidget(page).get_button(load_builtin_catalog(language)["close_chat"]).click()
        expect(launcher).to_have_attribute("aria-expanded", "false")


def test_widget_follows_lang_attribute_change(widget):
    widget.open().save_draft("A draft")
    # A host page often re-renders its body in the same task.
    widget.page.evaluate(
        "document.body = document.createElement('body'); " + SET_LANGUAGE_JS.format("de")
    )
    catalog = load_builtin_catalog("de")
    expect(widget.page.get_by_role("button", name=catalog["open_chat"])).to_be_visible()
    expect(widget.root.get_by_label(catalog["question"])).to_have_value("A draft")


def test_unchanged_lang_attribute_does_not_reload_inline_widget(phone_profile, host_site):
    widget = ChatWidget(
        phone_profile.open_tab(host_site.add_page('<div id="help"></div>', 'data-inline="#help"'))
    )
    widget.page.evaluate(SET_LANGUAGE_JS.format("en"))
    expect(widget.textbox).to_be_visible()
    frame = widget.frame.element_handle()
    widget.page.evaluate(SET_LANGUAGE_JS.format("en"))
    assert frame.evaluate("(frame) => frame.isConnected")


def test_back_button_closes_fullscreen_widget_without_navigating(phone_profile, host_site):
    router = "<script>addEventListener('popstate', () => window.route = location.href)</script>"
    widget = ChatWidget(phone_profile.open_tab(host_site.origin))
    widget.page.goto(url := host_site.add_page(f'{router}<p style="height:3000px">'))
    widget.page.evaluate("scrollTo(0, 700)")
    for close in (widget.page.go_back, widget.get_button("Close support chat").click):
        widget.open()
        close()
        expect(widget.frame).to_be_hidden()
        widget.page.wait_for_function("() => !history.state")
        assert widget.page.evaluate("[window.route ?? location.href, scrollY]") == [url, 700]
    widget.page.go_back()
    expect(widget.page).to_have_url(f"{host_site.origin}/")


def test_back_button_closes_fullscreen_widget_after_reload(phone_profile, host_site):
    widget = ChatWidget(phone_profile.open_tab(host_site.origin)).open()
    widget.page.reload()
    expect(widget.textbox).to_be_visible()
    widget.page.go_back()
    expect(widget.frame).to_be_hidden()
    expect(widget.page).to_have_url(f"{host_site.origin}/")


@pytest.mark.parametrize("is_widget", [True, False], ids=["widget", "standalone"])
def test_chat_stays_visible_above_virtual_keyboard(
    phone_profile, server, host_site, claude, is_widget
):
    claude.reply("More\n\n" * 30, "The end.")
    chat = (
        ChatWidget(phone_profile.open_tab(host_site.origin)).open()
        if is_widget
        else ChatPage(phone_profile.open_tab(server.url))
    )
    chat.ask_question()
    chat.assert_finished_with("The end.")
    chat.page.evaluate(OPEN_KEYBOARD_JS)
    locators = [chat.root.locator("header"), chat.answer.get_by_text("The end."), chat.textbox]

    def is_above_keyboard():
        boxes = [locator.bounding_box() for locator in locators]
        return all(120 <= box["y"] <= 450 - box["height"] for box in boxes)

    wait_until(is_above_keyboard)
