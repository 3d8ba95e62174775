"""When the widget fails, the customer sees an error message and the console logs the cause."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import PHONE_OPTIONS, ChatWidget

UNAVAILABLE_MESSAGE = "The chat is not available right now."


@pytest.fixture
def phone_profile(create_profile, server):
    profile = create_profile(**PHONE_OPTIONS)
    profile.allow_errors()
    profile.allow_errors("SupportChat: |Content Security Policy")
    return profile


def assert_open_fails(widget, profile, cause):
    widget.launcher.click()
    expect(widget.page.get_by_role("alert")).to_contain_text(UNAVAILABLE_MESSAGE)
    expect(widget.frame).to_have_count(0)
    assert any(error.startswith("SupportChat: ") and cause in error for error in profile.errors)
    widget.launcher.click()
    expect(widget.page.get_by_text(UNAVAILABLE_MESSAGE)).to_have_count(0)


def test_disallowed_origin_shows_error(phone_profile, host_site):
    widget = ChatWidget(phone_profile.open_tab(host_site.other_origin))
    assert_open_fails(
        widget, phone_profile, f"{host_site.other_origin} is not in CHAT_ALLOWED_ORIGINS"
    )


def test_frame_src_violation_shows_error(phone_profile, host_site):
    url = host_site.add_page(headers={"Content-Security-Policy": "frame-src 'none'"})
    assert_open_fails(ChatWidget(phone_profile.open_tab(url)), phone_profile, "frame-src")


@pytest.mark.parametrize("path", ["widget/panel.js*", "frame*"])
def test_failed_load_is_retried_on_next_open(phone_profile, host_site, path):
    widget = ChatWidget(phone_profile.open_tab(host_site.origin))
    phone_profile.context.route(f"**/chat/{path}", lambda route: route.fulfill(status=502), times=1)
    assert_open_fails(widget, phone_profile, "The chat is down")
    widget.open().assert_empty()


def test_frame_load_timeout_shows_error(phone_profile, host_site):
    phone_profile.context.clock.install()
    phone_profile.context.route("**/chat/frame*", lambda route: None)
    widget = ChatWidget(phone_profile.open_tab(host_site.origin))
    widget.launcher.click()
    expect(widget.frame).to_have_count(1)
    widget.page.clock.fast_forward("00:15")
    expect(widget.page.get_by_role("alert")).to_contain_text(UNAVAILABLE_MESSAGE)


def test_handshake_timeout_shows_error(phone_profile, host_site, server):
    phone_profile.context.clock.install()
    page = phone_profile.open_tab(
        host_site.add_page(f'<iframe src="{server.url}/frame"></iframe>', 'type="text/plain"')
    )
    page.clock.fast_forward("00:05")
    expect(ChatWidget(page).notice).to_contain_text(UNAVAILABLE_MESSAGE)


def test_failed_token_request_is_retried(phone_profile, host_site):
    phone_profile.context.route(
        "**/api/visitors*", lambda route: route.fulfill(status=502), times=1
    )
    widget = ChatWidget(phone_profile.open_tab(host_site.origin))
    widget.launcher.click()
    expect(widget.notice).to_contain_text(UNAVAILABLE_MESSAGE)
    assert "SupportChat: POST api/visitors failed: HTTP 502" in phone_profile.errors
    widget.assert_empty()
    expect(widget.notice).to_be_empty()
