"""Which requests may reach the staff pages."""

import re

import pytest

from tests.support.app import create_chat

NAVIGATION_HEADERS = {
    "Sec-Fetch-Site": "cross-site",
    "Sec-Fetch-Dest": "document",
    "Sec-Fetch-User": "?1",
}


def list_staff_routes(harness):
    """Return the method and a concrete path of every registered route that requires staff."""
    adapter = harness.app.url_map.bind("localhost")
    conversation_id, routes = harness.seed_conversation("A secret"), []
    for rule in harness.app.url_map.iter_rules():
        if rule.endpoint.startswith("chatapp.staff.protected."):
            path = re.sub(r"<any\((\w+)[^>]*>", r"\1", re.sub(r"<int[^>]*>", "1", rule.rule))
            path = re.sub(r"<[^>]*>", conversation_id, path)
            routes += [(method, path) for method in rule.methods & {"GET", "POST"}]
    assert len(routes) > 10 and all(adapter.test(path, method) for method, path in routes)
    return routes


def test_staff_routes_return_404_without_staff(harness):
    http = harness.app.test_client()
    for method, path in [*list_staff_routes(harness), ("GET", "/chat/staff/sign-in/anything")]:
        assert http.open(path, method=method).status_code == 404, path


@pytest.mark.parametrize("authentication", ["host login", "staff accounts"])
def test_staff_routes_return_403_to_customers(create_harness, chat, staff_chat, authentication):
    harness = create_harness(staff_chat if authentication == "host login" else chat)
    harness.run_cli("staff", "add", "ada@shop.example")
    http = harness.create_customer().http
    http.set_cookie("chat_staff", http.environ_base["HTTP_AUTHORIZATION"].removeprefix("Bearer "))
    for method, path in list_staff_routes(harness):
        response = http.open(path, method=method)
        assert (response.status_code, "A secret" in response.text) == (403, False), path


def test_customer_cannot_access_another_conversation_through_staff_routes(staff_harness):
    conversation_id = staff_harness.seed_conversation("Secret")
    http = staff_harness.create_customer().http
    for suffix in ("", "/news", "/earlier"):
        assert http.get(f"/chat/staff/c/{conversation_id}{suffix}").status_code == 403
    for action in ("take-over", "reply", "hand-back", "keep"):
        assert http.post(f"/chat/staff/c/{conversation_id}/{action}").status_code == 403
    assert http.post(f"/chat/received/{conversation_id}/1").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "empty"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"},
        {"Sec-Fetch-Site": "same-origin", "Sec-Fetch-Dest": "iframe"},
        {"Origin": "http://store.example"},
    ],
)
def test_cross_site_and_framed_requests_are_rejected(create_harness, staff_chat, headers):
    harness = create_harness(staff_chat, CHAT_ALLOWED_ORIGINS="http://store.example")
    for method, path in list_staff_routes(harness):
        assert harness.staff.http.open(path, method=method, headers=headers).status_code == 403, (
            path
        )


def test_cross_site_navigation_may_get_but_not_post(staff_harness):
    http = staff_harness.staff.http
    response = http.get("/chat/staff/", headers=NAVIGATION_HEADERS)
    assert (response.status_code, response.headers["Cache-Control"]) == (200, "no-store")
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert http.post("/chat/staff/data/delete", headers=NAVIGATION_HEADERS).status_code == 403


def test_staff_callback_with_invalid_return_value_returns_500(create_harness):
    harness = create_harness(create_chat(staff=lambda: True))
    assert harness.staff.http.get("/chat/staff/").status_code == 500


def test_content_security_policy_allows_card_image_origins(staff_harness):
    staff_harness.runtime.image_origins.append("https://cdn.shop.example")
    policy = staff_harness.staff.http.get("/chat/staff/").headers["Content-Security-Policy"]
    assert re.search(r"img-src [^;]*https://cdn\.shop\.example", policy)
