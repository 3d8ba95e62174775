"""The light and dark themes, accent contrast, and stylesheet scoping."""

import httpx2
import pytest
from playwright.sync_api import expect

from chatapp.web.colors import build_accent_css
from tests.browser.pages import DARK_BACKGROUND, LIGHT_BACKGROUND, find_axe_violations

SVG_MIME_TYPE = "image/svg+xml"


def test_theme_follows_system_unless_page_sets_one(chat):
    for color_scheme, theme, color in [
        ("light", None, LIGHT_BACKGROUND),
        ("dark", None, DARK_BACKGROUND),
        ("dark", "auto", DARK_BACKGROUND),
        ("dark", "light", LIGHT_BACKGROUND),
        ("light", "dark", DARK_BACKGROUND),
        ("light", "auto", LIGHT_BACKGROUND),
    ]:
        chat.page.emulate_media(color_scheme=color_scheme)
        if theme:
            chat.page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
        expect(chat.page.locator("#chatapp")).to_have_css("background-color", color)


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_any_accent_has_sufficient_contrast(chat, color_scheme):
    chat.page.emulate_media(color_scheme=color_scheme)
    with chat.page.expect_response("**/deferred.css"):
        chat.textbox.focus()
    chat.log.evaluate(
        """(log, accents) => accents.forEach((css) => {
          log.insertAdjacentHTML("beforeend", `<p class="card good">
            <a href="/">A link</a> <button class="pill primary">A button</button></p>`);
          log.lastChild.style.cssText = css.slice(":root{".length, -1);
        })""",
        [
            build_accent_css(accent)
            for accent in ("#000", "#fff", "#ff0", "#00f", "#777", "#e91e63")
        ],
    )
    assert find_axe_violations(chat.page) == []


def test_stylesheets_do_not_affect_host_page(profile, server, host_site):
    urls = [f"{server.url}/chat-assets/any/{name}.css" for name in ("chat", "deferred")]
    css = "".join(httpx2.get(url, trust_env=False).raise_for_status().text for url in urls)
    html = """<header><a href="/" class="link">A</a></header><h1 class="title">B</h1>
        <div class="card prose"><p class="lead working">C</p><button>D</button></div>"""
    page = profile.open_tab("about:blank")
    page.emulate_media(color_scheme="dark")
    page.set_content(f"""<html data-theme="light">{html}
        <div style="height:300px;--chat-height:100%"><div id="chatapp" class="chatapp">{html}""")
    get_styles_js = """() => [...document.querySelectorAll(":not(.chatapp, .chatapp *, style)")]
        .map((element) => [null, "::before"].map((pseudo) => getComputedStyle(element, pseudo))
          .map((style) => [...style].map((name) => name + style.getPropertyValue(name))))"""
    page.add_style_tag(content="html { overflow: hidden }")
    initial_styles = page.evaluate(get_styles_js)
    page.add_style_tag(content=css)
    assert page.evaluate(get_styles_js) == initial_styles
    expect(page.locator("#chatapp")).to_have_css("background-color", LIGHT_BACKGROUND)
    expect(page.locator("#chatapp")).to_have_css("height", "300px")


def test_logo_may_be_cross_origin(profile, host_site, sqlite_deployment):
    logo = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="30"/>'
    profile.context.route(
        "**/logo.svg", lambda route: route.fulfill(body=logo, content_type=SVG_MIME_TYPE)
    )
    server = sqlite_deployment.start_server(CHAT_LOGO_URL=f"{host_site.origin}/logo.svg")
    image = profile.open_tab(f"{server.url}/").locator("header img")
    expect(image).to_have_js_property("naturalWidth", 90)
