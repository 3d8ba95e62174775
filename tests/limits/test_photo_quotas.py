"""The limits on photo storage and on concurrent uploads."""

from contextlib import ExitStack

import pytest

from chatapp.errors import RequestError
from chatapp.web.request_bodies import upload_slots
from tests.support.app import get_error
from tests.support.images import build_data_url, create_image, create_phone_photo

SMALL_PHOTO_URL = build_data_url(create_image())


def post_photos(customer, *urls):
    return customer.post("messages", text="", photos=urls)


def test_concurrent_uploads_are_limited_per_ip_address():
    reserve_slot = upload_slots.reserve_slot
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(reserve_slot("192.0.2.1"))
        with pytest.raises(RequestError, match="at_capacity"):
            stack.enter_context(reserve_slot("192.0.2.1"))
        stack.enter_context(reserve_slot("192.0.2.2"))
    with reserve_slot("192.0.2.1"):
        pass


def test_photo_storage_is_limited_in_total_and_per_ip_address(claude, create_harness):
    harness = create_harness(CHAT_PHOTO_MEGABYTES=1)
    large_photo_url = build_data_url(create_phone_photo())
    claude.script = lambda request: ["I see."]
    first = harness.create_customer(ip_address="10.0.0.1")
    assert first.ask(photos=[large_photo_url]).done
    assert get_error(post_photos(first, SMALL_PHOTO_URL)) == (429, "photos_limited")
    second = harness.create_customer(ip_address="10.0.0.2")
    assert get_error(post_photos(second, *[large_photo_url] * 4)) == (400, "no_photos")
    assert second.ask(photos=[SMALL_PHOTO_URL]).done and first.ask("Text still works").done


def test_invalid_photo_counts_toward_visitor_limit(create_harness):
    customer = create_harness(CHAT_VISITOR_LIMIT=1).create_customer()
    errors = [get_error(post_photos(customer, build_data_url(b"?"))) for _ in range(2)]
    assert errors == [(400, "bad_photo"), (429, "rate_limited")]


def test_zero_photo_storage_disables_photos(create_harness):
    customer = create_harness(CHAT_PHOTO_MEGABYTES=0).create_customer()
    assert get_error(post_photos(customer, SMALL_PHOTO_URL)) == (400, "no_photos")
    assert "Add a photo" not in customer.get_page()
