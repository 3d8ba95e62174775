"""The chat on a host page that has its own htmx."""

from playwright.sync_api import expect

from tests.browser.pages import ChatPage
from tests.support.processes import PROJECT_ROOT

HOST_HEAD = """<head>
<meta name="htmx-config" content='{"extensions": "host", "defaultTimeout": 1234}'>
<script src="/host-htmx.js"></script>"""
HOST_BUTTON = '<button id="buy" hx-post="/cart">Buy</button>'


def test_chat_and_host_htmx_are_isolated(profile, server, claude):
    def inject_host_htmx(route):
        response = route.fetch()
        html = (
            response.text().replace("<head>", HOST_HEAD).replace("</body>", f"{HOST_BUTTON}</body>")
        )
        route.fulfill(response=response, body=html)

    host_htmx = (PROJECT_ROOT / "static/vendor/htmx.min.js").read_text() + ";htmx.isHostCopy = true"
    context = profile.context
    context.route(f"{server.url}/", inject_host_htmx)
    context.route(
        "**/host-htmx.js",
        lambda route: route.fulfill(body=host_htmx, content_type="text/javascript"),
    )
    context.route("**/cart", lambda route: route.fulfill(body="Bought"))
    chat = ChatPage(profile.open_tab(f"{server.url}/"))

    claude.reply("Hello there.")
    chat.ask_question()
    chat.assert_answer_contains("Hello there.")
    chat.page.click("#buy")
    expect(chat.page.locator("#buy")).to_have_text("Bought")
    assert chat.page.evaluate("[htmx.isHostCopy, htmx.config.defaultTimeout]") == [True, 1234]


def test_chat_htmx_ignores_host_markup(profile, server, claude):
    def inject_host_button(route):
        response = route.fetch()
        route.fulfill(
            response=response, body=response.text().replace("</body>", f"{HOST_BUTTON}</body>")
        )

    profile.context.route(f"{server.url}/", inject_host_button)
    chat = ChatPage(profile.open_tab(f"{server.url}/"))
    claude.reply("Hello there.")
    chat.ask_question()
    chat.assert_answer_contains("Hello there.")
    assert chat.page.locator("#buy").get_attribute("data-htmx-powered") is None
