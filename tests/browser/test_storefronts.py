"""End to end: a storefront with the documented snippet, gunicorn, and a fake shop platform."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from chatapp.testing import ToolCall
from tests.browser.pages import IDENTITY_SECRET, PHONE_OPTIONS, ChatWidget
from tests.browser.servers import NO_LIMITS
from tests.shop.standins.server import TRACKING
from tests.shop.standins.shopify import Shopify
from tests.shop.standins.storefronts import Theme, WordPress
from tests.shop.standins.woocommerce import WooCommerce
from tests.support.services import find_free_port


@pytest.mark.parametrize(
    ("shop_class", "storefront_class"), [(Shopify, Theme), (WooCommerce, WordPress)]
)
def test_documented_snippet_supports_product_search_and_order_lookup(
    shop_class, storefront_class, create_profile, sqlite_deployment, claude
):
    def run_tool(tool, **tool_input):
        claude.reply(ToolCall(tool, tool_input))
        claude.reply("Here you are.")
        widget.ask_question()
        widget.assert_finished_with("Here you are.")

    port = find_free_port()
    with shop_class() as shop:
        shop.seed_sample_data()
        server = sqlite_deployment.start_server(
            "--workers=1",
            app="wsgi:app",
            CHAT_ALLOWED_ORIGINS=f"http://localhost:{port}",
            CHAT_IDENTITY_SECRET=IDENTITY_SECRET,
            **NO_LIMITS | shop.settings,
        )
        with storefront_class(server.url, IDENTITY_SECRET, port) as storefront:
            page = create_profile(**PHONE_OPTIONS).open_tab(
                storefront.origin + shop.sample_product_path
            )
            widget = ChatWidget(page).open()

            run_tool("search_products", query="this")
            expect(widget.answer.get_by_role("link", name="Merino Socks")).to_be_visible()
            expect(widget.answer.get_by_role("listitem").nth(1)).to_contain_text("Sold out")
            expect(widget.answer.locator("img")).to_have_js_property("naturalWidth", 80)

            for path in "/cart", "/account?id=7", "/cart":
                page.goto(storefront.origin + path)
                expect(widget.answer).to_contain_text("Merino Socks")
            run_tool("lookup_order")
            link = widget.answer.get_by_role("link", name=TRACKING["number"])
            expect(link).to_have_attribute("href", TRACKING["url"])
            assert widget.log.evaluate("log => log.scrollWidth <= log.clientWidth")
            assert Axe().run(page.frames[1], ".card").response["violations"] == []

            page.goto(f"{storefront.origin}/account")
            widget.assert_empty()
            page.close()
