"""Storing, serving and deleting the photos of a conversation."""

import pytest

from chatapp.db import schema
from tests.support.app import get_error, on_both_databases
from tests.support.images import build_data_url, create_image, decode_image, get_request_images

PHOTO_URL = build_data_url(create_image())
WIDE_PHOTO_URL = build_data_url(create_image(size=(90, 10)))


def count_stored_bytes(harness):
    with harness.database.read() as db:
        return sum(len(row.jpeg) for row in db.execute(schema.photos.select()))


@pytest.fixture
def photo_id(claude, customer):
    """Send a message with two photos, and return the ID of the second."""
    claude.reply("That is a crack.")
    assert customer.ask("", photos=[PHOTO_URL, WIDE_PHOTO_URL], id="first").done
    _, part = customer.get_messages()[0]["parts"]
    return part["id"]


@on_both_databases
def test_photos_are_sent_to_model(claude, photo_id):
    assert [image.size for image in get_request_images(claude.requests[0])] == [(64, 48), (90, 10)]


@on_both_databases
def test_duplicate_message_stores_photos_once(harness, customer, photo_id):
    stored_bytes = count_stored_bytes(harness)
    assert customer.ask("", photos=[PHOTO_URL, WIDE_PHOTO_URL], id="first").done
    assert count_stored_bytes(harness) == stored_bytes


@on_both_databases
def test_photo_is_served_only_to_its_owner(harness, customer, photo_id):
    for path in f"/chat/photos/{photo_id}", f"/chat/api/photos/{photo_id}":
        response = customer.http.get(path)
        assert decode_image(response.data).size == (90, 10)
        assert response.headers["Cache-Control"] == "no-store"
        assert harness.create_customer().http.get(path).status_code == 404
        assert harness.app.test_client().get(path).status_code == 401


@on_both_databases
def test_deleting_conversation_deletes_its_photos(harness, customer, photo_id):
    customer.http.delete(customer.path)
    assert customer.http.get(f"/chat/photos/{photo_id}").status_code == 404
    assert count_stored_bytes(harness) == 0


@pytest.mark.parametrize(
    ("urls", "expected"),
    [
        ([PHOTO_URL, build_data_url(b"%PDF")], (400, "bad_photo")),
        ([PHOTO_URL] * 5, (400, "too_many_photos")),
        (["https://shop.example/;base64,AAAA"], (400, "bad_request")),
        (["data:image/png;base64,é"], (400, "bad_request")),
        ([build_data_url(bytes(12_000_001))], (413, "photo_too_large")),
    ],
    ids=["not an image", "too many", "not a data url", "invalid base64", "too large"],
)
def test_message_with_invalid_photos_stores_nothing(harness, customer, urls, expected):
    assert get_error(customer.post("messages", text="Look", photos=urls)) == expected
    assert customer.get_messages() == [] and count_stored_bytes(harness) == 0
