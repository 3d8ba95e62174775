"""Authenticates customers and guests.

A request that identifies both a guest and a customer means that the guest has signed in, so their
recent conversations are transferred.
"""

from contextlib import suppress

from flask import request
from werkzeug import Response

from chatapp.conversations.lifecycle import transfer_guest_conversations
from chatapp.conversations.participants import (
    Customer,
    Principal,
    RequestMetadata,
    get_customer_owner,
)
from chatapp.conversations.text import sanitize_text
from chatapp.errors import RequestError
from chatapp.runtime import Runtime, get_runtime
from chatapp.web import tokens
from chatapp.web.headers import (
    get_bearer_token,
    get_translator,
    is_cross_origin,
    is_script_request,
    set_cookie,
)
from chatapp.web.ip_addresses import get_client_ip, get_supernet

GUEST_COOKIE = "chat_visitor"


def authenticate_api_request() -> Principal:
    """Return the host's customer, or else the bearer token's principal."""
    return _build_principal(_get_api_customer(), get_bearer_token(), "no_token", has_scripts=True)


def authenticate_page_request() -> Principal:
    """Return the host's customer, or else the principal of the bearer token or the cookie."""
    if "chatapp.principal" not in request.environ:  # Cached, as one request may ask several times.
        request.environ["chatapp.principal"] = _build_principal(
            _get_host_customer(), _get_token(), "no_cookie", is_script_request()
        )
    principal: Principal = request.environ["chatapp.principal"]
    return principal


def create_guest() -> Principal:
    token = tokens.issue_guest_token(get_runtime())
    return _build_principal(None, token, "no_cookie", is_script_request())


def issue_visitor_token(identity: str | None) -> str:
    """Return a token for the customer in a signed `identity`, or else for a new guest."""
    runtime = get_runtime()
    if identity is None:
        _check_guest_access(runtime, _get_api_customer())
        return tokens.issue_guest_token(runtime)
    token = tokens.issue_customer_token(runtime, identity)
    _transfer_conversations(runtime, _get_token(), tokens.decode_token(runtime, token)[0])
    return token


def update_guest_cookie(response: Response, principal: Principal, path: str) -> None:
    """Renew it for a guest. Delete it for a customer, or the next person would see that chat."""
    if not principal.metadata.customer:
        token = tokens.issue_guest_token(get_runtime(), principal.owner)
        set_cookie(response, GUEST_COOKIE, token, tokens.GUEST_TOKEN_TTL_SECONDS, path)
    elif GUEST_COOKIE in request.cookies:
        response.delete_cookie(GUEST_COOKIE, path)


def _build_principal(
    customer: Customer | None, token: str | None, missing_token_code: str, has_scripts: bool
) -> Principal:
    runtime, owner = get_runtime(), None
    if customer:
        owner = get_customer_owner(customer.id)
        _transfer_conversations(runtime, token, owner)
    elif token is not None:
        owner, customer = tokens.decode_token(runtime, token)
    _check_guest_access(runtime, customer)
    if not owner:
        raise RequestError(missing_token_code)
    ip = get_client_ip()
    metadata = RequestMetadata(
        ip_hash=tokens.compute_keyed_hash(runtime, "address", ip),
        customer=customer,
        language=get_translator().tag,
        has_scripts=has_scripts,
        network_hash=tokens.compute_keyed_hash(runtime, "network", get_supernet(ip)),
        script_root=request.script_root,
    )
    return Principal(owner, metadata)


def _check_guest_access(runtime: Runtime, customer: Customer | None) -> None:
    if not (customer or runtime.settings.guests):
        raise RequestError("guests_off")


def _transfer_conversations(runtime: Runtime, token: str | None, customer_owner: str) -> None:
    if token:
        with suppress(RequestError):  # An invalid token has no conversations to transfer.
            owner, customer = tokens.decode_token(runtime, token)
            if not customer:
                transfer_guest_conversations(runtime.database, owner, customer_owner)


def _get_api_customer() -> Customer | None:
    """A cross-origin request needs a bearer token, because the host's login is a cookie."""
    return None if is_cross_origin() else _get_host_customer()


def _get_host_customer() -> Customer | None:
    identify = get_runtime().identify_customer
    if not identify or (customer := identify()) is None:
        return None
    if not isinstance(customer, Customer) or customer.id in (None, ""):
        raise TypeError("identify must return a chatapp.Customer that has an id, or None.")
    email = sanitize_text(str(customer.email)) if customer.email else None
    return Customer(sanitize_text(str(customer.id)), email)


def _get_token() -> str | None:
    return get_bearer_token() or request.cookies.get(GUEST_COOKIE)
