"""Where links in the widget open."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import PHONE_OPTIONS, ChatWidget


@pytest.fixture
def get_link(widget, host_site, claude):
    claude.reply(
        f"[Tents](/tents), [packs]({host_site.origin}/packs), "
        f"[far]({host_site.other_origin}/far). Done."
    )
    widget.open().ask_question()
    widget.assert_finished_with("Done.")
    return lambda name: widget.root.get_by_role("link", name=name)


@pytest.mark.parametrize("name", ["Tents", "packs", "Privacy"])
def test_host_link_opens_in_same_tab(widget, host_site, get_link, name):
    get_link(name).click()
    expect(widget.page).to_have_url(f"{host_site.origin}/{name.lower()}")


def test_middle_click_resolves_path_against_host(widget, host_site, get_link):
    with widget.page.context.expect_page() as page_info:
        get_link("Tents").click(button="middle")
    expect(page_info.value).to_have_url(f"{host_site.origin}/tents")


def test_external_link_opens_in_new_tab(widget, host_site, get_link):
    with widget.page.context.expect_page() as page_info:
        get_link("far").click()
    expect(page_info.value).to_have_url(f"{host_site.other_origin}/far")


def test_mailto_link_does_not_navigate_frame(widget, claude):
    claude.reply("Write to help@shop.example today.")
    widget.open().ask_question()
    widget.assert_finished_with("today.")
    link = widget.root.get_by_role("link", name="help@shop.example")
    link.evaluate("link => link.addEventListener('click', (event) => event.preventDefault())")
    link.press("Enter")
    expect(link).to_have_attribute("target", "_blank")


def test_hosted_article_opens_on_chat_origin(widget, server, claude):
    claude.reply("[Two years](/chat/help/warranty).")
    widget.open().ask_question("How long is the warranty?")
    widget.assert_finished_with("Two years.")
    with widget.page.context.expect_page() as page_info:
        widget.root.get_by_role("link", name="Warranty and repairs").click()
    expect(page_info.value.get_by_role("heading")).to_have_text("Warranty and repairs")
    assert page_info.value.url.startswith(f"{server.url}/help/warranty?")
    page_info.value.get_by_role("link", name="Back to the chat").click()
    expect(page_info.value).to_have_url(widget.page.url)


def test_fullscreen_widget_closes_when_link_is_followed(create_profile, server, host_site, claude):
    claude.reply("See [tents](/tents).")
    widget = ChatWidget(create_profile(**PHONE_OPTIONS).open_tab(host_site.origin)).open()
    assert widget.frame.bounding_box() == {"x": 0, "y": 0, **PHONE_OPTIONS["viewport"]}
    expect(widget.textbox).not_to_be_focused()
    widget.ask_question()
    widget.assert_finished_with("tents.")
    widget.root.get_by_role("link", name="tents").click()
    expect(widget.page).to_have_url(f"{host_site.origin}/tents")
    expect(widget.launcher).to_have_attribute("aria-expanded", "false")
