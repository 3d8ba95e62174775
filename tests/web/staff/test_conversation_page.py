"""The staff page for one conversation."""

import re

from chatapp.testing import ToolCall
from tests.support.images import build_data_url, create_image, decode_image, get_request_images

PHOTO_URL = build_data_url(create_image())


def test_page_shows_escaped_details_without_customer_controls(staff_chat, staff_harness, claude):
    @staff_chat.tool
    def find_product(sku: str) -> dict:
        return {"shelf": "<img src=x>"}

    customer = staff_harness.create_customer("ada", "ada@example.com")
    claude.reply(ToolCall("find_product", {"sku": "<s>"}))
    claude.reply("First try.")
    customer.ask("<script>1</script>", page={"url": "https://shop.example/t", "title": "<Tents>"})
    answer_id = customer.get_last_message()["id"]
    customer.post(f"messages/{answer_id}/rating", helpful=False, comment="<u>No</u>")
    claude.reply("Second try.")
    customer.run_turn("retry")
    page = staff_harness.staff.get_page(f"c/{customer.conversation_id}")
    for expected in (
        *("&lt;script&gt;1", "&lt;s&gt;", "&lt;img src=x&gt;", "&lt;Tents&gt;", "&lt;u&gt;No"),
        *("Replaced attempt 1", "First try.", "Second try.", "Not helpful", "$0.0"),
        *("Signed in as ada", "ada@example.com", "https://shop.example/t"),
    ):
        assert expected in page
    assert "/retry" not in page and "/rate/" not in page


def test_long_conversation_is_paginated_from_the_end(staff_harness):
    staff, conversation_id = staff_harness.staff, staff_harness.seed_conversation("First words")
    staff.take_over(conversation_id)
    for number in range(50):
        staff.reply(conversation_id, f"Reply {number}")
    assert 'name="above" value="4"' in staff.get_page(f"c/{conversation_id}")
    assert "I see." in staff.get_page(f"c/{conversation_id}/earlier", above=4)


def test_unknown_conversation_returns_404(staff_harness):
    staff, unknown_id = staff_harness.staff, "0" * 24
    response = staff.http.get(f"/chat/staff/c/{unknown_id}")
    assert response.status_code == 404 and "may have been deleted" in response.text
    assert staff.post(f"c/{unknown_id}/take-over").status_code == 404


def test_staff_photo_route_requires_staff(staff_harness, claude):
    customer = staff_harness.create_customer()
    claude.reply("Yes.")
    customer.ask(photos=[PHOTO_URL])
    path = f"/chat/staff/photos/{customer.get_messages()[0]['parts'][0]['id']}"
    assert decode_image(staff_harness.staff.http.get(path).data).size == (64, 48)
    assert customer.http.get(path).status_code == 403


def test_photo_sent_during_takeover_reaches_staff_and_then_model(staff_harness, claude):
    claude.script = lambda request: ["Yes."]
    customer, staff = staff_harness.create_customer(), staff_harness.staff
    customer.ask()
    staff.take_over(customer.conversation_id)
    customer.post("messages", text="", photos=[PHOTO_URL]).close()
    [path] = re.findall(r'<img src="(.*?)"', staff.get_page(f"c/{customer.conversation_id}"))
    assert decode_image(staff.http.get(path).data).size == (64, 48) and len(claude.requests) == 1
    staff.hand_back(customer.conversation_id)
    assert customer.ask("And now?").done and len(get_request_images(claude.requests[-1])) == 1
