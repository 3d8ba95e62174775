"""Identity tokens from the Liquid and PHP snippets. The browser tests cover the widget."""

import re

import httpx2
import pytest

from tests.shop.standins.server import CUSTOMER_EMAIL
from tests.shop.standins.storefronts import WordPress, render_theme

SECRET, CHAT_URL = "a secret that only these tests use", "https://chat.example/chat"


@pytest.fixture
def post_identity(create_harness):
    http = create_harness(CHAT_IDENTITY_SECRET=SECRET).app.test_client()
    return lambda identity: http.post("/chat/api/visitors", json={"identity": identity})


def sign_in(harness, identity):
    customer = harness.create_customer()
    token = customer.http.post("/chat/api/visitors", json={"identity": identity}).json["token"]
    customer.http.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token}"
    return customer


def render_identity(email, secret=SECRET, customer_id=7):
    page = render_theme(CHAT_URL, secret, {"id": customer_id, "email": email})
    assert secret not in page
    return re.search(r'data-identity="([\w.-]+)"', page)[1]


@pytest.mark.parametrize(
    "email", [CUSTOMER_EMAIL, None, 'a","sub":"8"}<script>ü???>>>@example.com']
)
def test_liquid_snippet_signs_customer_in(shopify, create_harness, lookup_order, email):
    shopify.seed_sample_data()
    customer = sign_in(
        create_harness(**shopify.settings, CHAT_IDENTITY_SECRET=SECRET), render_identity(email)
    )
    assert [order["number"] for order in lookup_order(customer)["orders"]] == ["#1002", "#1001"]


def test_tampered_liquid_identity_is_rejected(post_identity):
    identity, other_identity = (
        render_identity(CUSTOMER_EMAIL),
        render_identity(CUSTOMER_EMAIL, customer_id=8),
    )
    assert post_identity(identity).status_code < 300
    swapped = other_identity.rpartition(".")[0] + "." + identity.rpartition(".")[2]
    for forged in (
        swapped,
        identity[:-2],
        identity[:-64],
        render_identity(CUSTOMER_EMAIL, "another secret"),
    ):
        assert post_identity(forged).status_code == 401


def test_php_snippet_signs_customer_in(woocommerce, create_harness, lookup_order):
    woocommerce.seed_sample_data()
    with (
        WordPress(CHAT_URL, SECRET) as storefront,
        httpx2.Client(base_url=storefront.origin) as browser,
    ):
        browser.get("/account?id=7")
        identity = browser.post("/wp-admin/admin-ajax.php?action=support_chat").json()["identity"]
    customer = sign_in(
        create_harness(**woocommerce.settings, CHAT_IDENTITY_SECRET=SECRET), identity
    )
    assert [order["number"] for order in lookup_order(customer)["orders"]] == ["1002", "1001"]


def test_php_snippet_keeps_identity_out_of_cacheable_pages(post_identity):
    with (
        WordPress(CHAT_URL, SECRET) as storefront,
        httpx2.Client(base_url=storefront.origin) as browser,
    ):

        def fetch_identity():
            response = browser.post("/wp-admin/admin-ajax.php?action=support_chat")
            assert "no-store" in response.headers["Cache-Control"]
            return response.json()["identity"]

        guest_page = browser.get("/").text
        assert fetch_identity() is None and SECRET not in guest_page
        assert browser.get("/account?id=7", follow_redirects=True).text == guest_page
        assert post_identity(fetch_identity()).status_code < 300
