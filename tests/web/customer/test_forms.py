"""The chat page's plain form posts."""

from io import BytesIO

from chatapp.conversations import retention
from tests.support.app import on_both_databases


@on_both_databases
def test_new_chat_stays_current_after_empty_conversations_are_purged(claude, harness, customer):
    claude.reply("Hi")
    customer.ask("Something private")
    empty_id = customer.http.post("/chat/api/conversations").json["id"]
    customer.http.post("/chat/new")
    harness.age_conversations(2 * 86_400)
    retention.delete_expired_data(harness.database, retention_days=0)
    assert "Something private" not in customer.get_page()
    assert customer.http.get(f"/chat/api/conversations/{empty_id}").status_code == 404


def test_form_over_upload_limit_returns_page_with_error(customer):
    response = customer.http.post(
        "/chat/ask",
        content_type="multipart/form-data; boundary=x",
        environ_overrides={"CONTENT_LENGTH": "65000001"},
    )
    assert response.status_code == 413 and "65,000,000 bytes" in response.text


def test_large_form_without_cookie_returns_page_with_error(harness):
    form = {"photos": (BytesIO(bytes(2_000_000)), "tent.jpg")}
    response = harness.app.test_client().post("/chat/ask", data=form)
    assert response.status_code == 401 and "cookie" in response.text
