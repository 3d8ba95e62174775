"""Signed visitor tokens. They are self-contained, so issuing one stores nothing."""

import hmac
import re
import secrets
import time
from typing import Any

import jwt
from jwt.types import Options
from jwt.utils import base64url_encode

from chatapp.conversations.participants import Customer, get_customer_owner
from chatapp.errors import RequestError
from chatapp.runtime import Runtime

GUEST_TOKEN_TTL_SECONDS = 30 * 86_400
CLOCK_SKEW_SECONDS = 10  # Between the shop's clock and ours.


def issue_guest_token(runtime: Runtime, owner: str | None = None) -> str:
    """Return a new token for the guest `owner`, or for a new guest."""
    owner = owner or f"guest:{secrets.token_hex(16)}"
    claims = {"owner": owner, "exp": int(time.time()) + GUEST_TOKEN_TTL_SECONDS}
    return jwt.encode(claims, _derive_signing_key(runtime))


def issue_customer_token(runtime: Runtime, identity: str) -> str:
    """Exchange the shop's JWT for a token of ours with the same expiry."""
    if not runtime.settings.identity_secret:
        raise RequestError("bad_token", "Signed identities need CHAT_IDENTITY_SECRET.")
    key = jwt.Key.from_secret(runtime.settings.identity_secret)
    claims = _verify_jwt(_convert_hex_signature(identity), key, ["sub", "exp"], CLOCK_SKEW_SECONDS)
    customer, expiry = _parse_customer(claims), int(claims["exp"])
    if expiry <= time.time():  # It passed only through the leeway, so our token needs that too.
        expiry += CLOCK_SKEW_SECONDS
    owner = get_customer_owner(customer.id)
    claims = {"owner": owner, "as": [customer.id, customer.email], "exp": expiry}
    return jwt.encode(claims, _derive_signing_key(runtime))


def decode_token(runtime: Runtime, token: str) -> tuple[str, Customer | None]:
    """Return the owner, and the customer unless it is a guest's. Raise `RequestError`."""
    claims = _verify_jwt(token, _derive_signing_key(runtime), ["owner", "exp"])
    return claims["owner"], Customer(*claims["as"]) if "as" in claims else None


def compute_keyed_hash(runtime: Runtime, *parts: str) -> str:
    """Return a stable id for `parts` that cannot be computed or reversed without the secret."""
    return _compute_hmac(runtime, "digest", *parts)[:24]


def _derive_signing_key(runtime: Runtime) -> jwt.Key:
    # Derived, so that our tokens are not valid identities even if both secrets are the same.
    return jwt.Key.from_secret(_compute_hmac(runtime, "tokens"))


def _compute_hmac(runtime: Runtime, *parts: str) -> str:
    secret = runtime.settings.secret_key or runtime.database.get_signing_key()
    return hmac.digest(secret.encode(), ascii(parts).encode(), "sha256").hex()


def _convert_hex_signature(identity: str) -> str:
    """A Shopify theme can write a signature only in hex."""
    signed, _, signature = identity.rpartition(".")
    if not re.fullmatch(r"[0-9a-f]{64}", signature):
        return identity
    return f"{signed}.{base64url_encode(bytes.fromhex(signature)).decode()}"


def _parse_customer(claims: dict[str, Any]) -> Customer:
    id, email = claims["sub"], claims.get("email")
    if type(id) not in (str, int) or not isinstance(email, str | None):
        raise RequestError("bad_token", "`sub` must be text or a whole number, and `email` text.")
    if not (id := _escape_surrogates(str(id))) or not id.isprintable():
        raise RequestError("bad_token", "`sub` must not be empty, or hold control characters.")
    return Customer(id, _escape_surrogates(email) if email else None)


def _escape_surrogates(text: str) -> str:
    """Escaped and not replaced, so that two customers' ids never become equal."""
    return text.encode(errors="backslashreplace").decode()


def _verify_jwt(token: str, key: jwt.Key, required: list[str], leeway: int = 0) -> dict[str, Any]:
    # The secret is dedicated to this chat, so unused claims are not verified.
    options: Options = {
        "require": required,
        "verify_aud": False,
        "verify_iat": False,
        "verify_jti": False,
        "verify_sub": False,
    }
    try:
        return jwt.decode(_escape_surrogates(token), key, options=options, leeway=leeway)
    except jwt.ExpiredSignatureError:
        raise RequestError("expired") from None
    except jwt.InvalidTokenError as error:
        raise RequestError("bad_token", f"{error}.") from None
