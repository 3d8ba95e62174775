"""Tokens, signed identities, conversation ownership and cross-origin requests."""

import time

import jwt
import pytest

from chatapp import Context
from chatapp.testing import ToolCall, Wait
from tests.support.app import (
    IDENTITY_SECRET,
    build_bearer_header,
    call_tools,
    get_error,
    sign_identity,
)

STORE_ORIGIN = "https://shop.example"


@pytest.fixture
def harness(create_harness):
    # With equal secrets, an identity has a valid signature as a token, and must still be rejected.
    return create_harness(CHAT_IDENTITY_SECRET=IDENTITY_SECRET, CHAT_SECRET_KEY=IDENTITY_SECRET)


def post_identity(http, identity):
    return http.post("/chat/api/visitors", json={"identity": identity})


def sign_in(customer, identity):
    """Exchange `identity` for a token that `customer` then uses. Return the status code."""
    response = post_identity(customer.http, identity)
    if response.status_code == 200:
        customer.http.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {response.json['token']}"
    return response.status_code


def test_conversation_is_inaccessible_to_other_customers(claude, harness, customer, gate):
    claude.reply("Mine", Wait(gate))
    customer.start_turn(until="text")
    path, conversation_id = customer.path, customer.conversation_id
    for other_customer in (harness.create_customer(), harness.create_customer("sam")):
        http = other_customer.http
        responses = [http.get(path), http.delete(path), http.get(f"{path}/stream")]
        for action in ("messages", "stop", "retry", "resume"):
            responses.append(http.post(f"{path}/{action}", json={"text": "Hi", "approved": []}))
        assert {get_error(response) for response in responses} == {(404, "not_found")}

        headers, chat_path = {"Chat-Seen": f".{conversation_id}.2"}, f"chats/{conversation_id}"
        for action in ("stop", "new", f"{chat_path}/open", f"{chat_path}/delete"):
            assert "Mine" not in http.post(f"/chat/{action}", headers=headers).text
        assert "Mine" not in http.get("/chat/news", headers=headers).text
    assert len(customer.get_messages()) == 2
    assert not claude.requests[0].disconnected.is_set()


def test_signed_identity_and_host_login_are_the_same_customer(create_harness):
    harness = create_harness(CHAT_IDENTITY_SECRET=IDENTITY_SECRET, CHAT_GUESTS="off")
    http = harness.app.test_client()
    headers = build_bearer_header(post_identity(http, sign_identity()).json["token"])
    assert http.get(harness.create_customer("42").path, headers=headers).status_code == 200


def test_guests_off_rejects_anonymous_requests(create_harness):
    harness = create_harness(CHAT_IDENTITY_SECRET=IDENTITY_SECRET, CHAT_GUESTS="off")
    http = harness.app.test_client()
    assert get_error(http.post("/chat/api/visitors", json={})) == (401, "guests_off")
    assert http.get("/chat/").status_code == 401


def test_python_client_can_use_host_login_with_guests_off(claude, create_harness):
    client = create_harness(CHAT_GUESTS="off").create_client(headers={"X-Customer": "sam"})
    claude.reply("Hi Sam.")
    assert client.send(client.start(), "Hi").assistant_text == "Hi Sam."


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({"aud": "chat", "iss": "shop", "jti": 1}, "42 None"),
        ({"aud": ["a", "b"], "email": ""}, "42 None"),
        ({"sub": 42}, "42 None"),
        ({"sub": "a\ud800", "email": "\udfff@example.com"}, r"a\ud800 \udfff@example.com"),
    ],
)
def test_claims_from_third_party_jwt_libraries_are_accepted(
    chat, claude, customer, claims, expected
):
    @chat.tool
    def get_customer(ctx: Context) -> str:
        return f"{ctx.customer.id} {ctx.customer.email}"

    assert sign_in(customer, sign_identity(**{"email": None} | claims)) == 200
    assert call_tools(claude, customer, ToolCall("get_customer"))[0]["content"] == expected


def test_identity_tolerates_only_small_clock_skew(customer):
    now = int(time.time())
    assert sign_in(customer, sign_identity(nbf=now + 5, iat=now + 5)) == 200
    assert sign_in(customer, sign_identity(exp=now - 1)) == 200
    assert customer.http.get(customer.path).status_code == 200
    assert sign_in(customer, sign_identity(exp=now - 30)) == 401
    assert sign_in(customer, sign_identity(nbf=now + 600)) == 401


def test_hex_encoded_signature_is_accepted_until_expiry(customer):
    def encode_signature_as_hex(token):
        signing_input, _, signature = token.rpartition(".")
        return f"{signing_input}.{jwt.utils.base64url_decode(signature).hex()}"

    assert sign_in(customer, encode_signature_as_hex(sign_identity())) == 200
    assert sign_in(customer, encode_signature_as_hex(sign_identity(exp=time.time() - 30))) == 401


def test_identity_with_invalid_claims_is_rejected(harness):
    invalid_claims = [{"sub": sub} for sub in (None, "", True, 4.2, ["42"], "a\0")]
    invalid_claims += [{"exp": exp} for exp in (None, 1, "soon", [1], float("inf"), float("nan"))]
    identities = [sign_identity(**claims) for claims in [*invalid_claims, {"email": 5}]]
    null_subject = {"sub": None, "exp": time.time() + 60}
    identities.append(jwt.encode(null_subject, jwt.Key.from_secret(IDENTITY_SECRET)))
    for identity in identities:
        assert get_error(post_identity(harness.app.test_client(), identity)) == (401, "bad_token")


def test_malformed_or_wrongly_signed_identity_is_rejected(harness):
    for identity in sign_identity("x" * 32), sign_identity(None, "none"), "", "a.b.c", "é":
        assert get_error(post_identity(harness.app.test_client(), identity)) == (401, "bad_token")


def test_invalid_or_missing_bearer_token_is_rejected(harness):
    http = harness.app.test_client()
    for token in (sign_identity(owner="customer:42"), "forged", "a=b"):
        response = http.post("/chat/api/conversations", headers=build_bearer_header(token))
        assert get_error(response) == (401, "bad_token")
    assert get_error(http.post("/chat/api/conversations")) == (401, "no_token")


def test_identity_without_configured_secret_names_the_setting(create_harness):
    response = post_identity(create_harness().app.test_client(), sign_identity())
    assert "CHAT_IDENTITY_SECRET" in response.json["error"]["message"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://blog.localhost"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_cross_site_post_is_rejected(harness, headers):
    customer = harness.create_customer("sam")
    response = customer.http.post(f"{customer.path}/messages", json={"text": "Hi"}, headers=headers)
    assert get_error(response) == (403, "cross_site")
    assert "Access-Control-Allow-Origin" not in response.headers
    assert customer.http.post("/chat/ask", data={"text": "Hi"}, headers=headers).status_code == 403
    assert customer.get_messages() == []


def test_preflight_allows_configured_origin_without_credentials(create_harness):
    harness = create_harness(CHAT_ALLOWED_ORIGINS="https://Shop.example/")
    headers = {"Origin": STORE_ORIGIN, "Access-Control-Request-Headers": "authorization"}
    path = f"{harness.create_customer().path}/messages"
    response = harness.app.test_client().options(path, headers=headers)
    assert response.headers["Access-Control-Allow-Origin"] == STORE_ORIGIN
    assert response.headers["Access-Control-Allow-Headers"] == "authorization"
    assert "Access-Control-Allow-Credentials" not in response.headers


def test_allowed_origin_may_use_token_but_not_host_login(create_harness):
    harness = create_harness(CHAT_ALLOWED_ORIGINS="https://Shop.example/")
    guest, customer = harness.create_customer(), harness.create_customer("sam")
    headers = {"Origin": STORE_ORIGIN}
    assert guest.http.get(guest.path, headers=headers).status_code == 200
    assert get_error(customer.http.get(customer.path, headers=headers)) == (401, "no_token")
