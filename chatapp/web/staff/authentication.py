"""Authenticates staff: by the host's `staff` function if it has one, or else by our sessions."""

import re
from collections.abc import Callable

from flask import g, request

from chatapp.conversations.participants import Staff
from chatapp.conversations.text import truncate_line
from chatapp.desk import accounts
from chatapp.runtime import Runtime, get_runtime
from chatapp.web.staff.pages import get_inbox_url

SESSION_COOKIE = "chat_staff"
MAX_ID_CHARS = 320
INBOX_URL_BLOB = "staff address"

_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


def has_staff() -> bool:
    """Return whether anyone could sign in. If not, the staff pages do not exist."""
    runtime = get_runtime()
    if runtime.identify_staff:
        return True
    with runtime.database.read() as db:
        return accounts.has_accounts(db)


def authenticate_staff() -> bool:
    """Return whether the request is from staff, whom `get_current_staff` then returns."""
    runtime = get_runtime()
    if runtime.identify_staff:
        g.chatapp_staff = _validate_staff(runtime.identify_staff())
    else:
        g.chatapp_staff = _find_session_account(runtime, request.cookies.get(SESSION_COOKIE, ""))
    if g.chatapp_staff and not runtime.settings.public_url:
        _store_inbox_url(runtime)
    return g.chatapp_staff is not None


def get_current_staff() -> Staff:
    staff: Staff = g.chatapp_staff
    return staff


def create_session_check() -> Callable[[], bool]:
    """Return a function with which a stream checks that its session is still valid.

    The host's function needs a request, so a stream must also reconnect periodically.
    """
    runtime, token = get_runtime(), request.cookies.get(SESSION_COOKIE, "")
    return lambda: bool(runtime.identify_staff or _find_session_account(runtime, token))


def get_trusted_inbox_url() -> str | None:
    """Return None if there are no staff pages, and "" if no trusted URL is known yet.

    A customer controls their request's Host header, and could direct staff to any site with it.
    """
    if not has_staff():
        return None
    runtime = get_runtime()
    if runtime.settings.public_url:
        return f"{runtime.settings.public_url}/staff/"
    if stored_url := runtime.blobs.get(INBOX_URL_BLOB):
        return stored_url.decode()
    return get_inbox_url(external=True) if _LOOPBACK_HOST.fullmatch(request.host) else ""


def _store_inbox_url(runtime: Runtime) -> None:
    if runtime.known_inbox_url != (url := get_inbox_url(external=True)):
        runtime.blobs.put(INBOX_URL_BLOB, url.encode())
        runtime.known_inbox_url = url


def _find_session_account(runtime: Runtime, token: str) -> Staff | None:
    with runtime.database.read() as db:
        return accounts.find_account(db, "session", token)


def _validate_staff(staff: object) -> Staff | None:
    if staff is None:
        return None
    if not isinstance(staff, Staff) or staff.id in (None, "") or not staff.name:
        raise TypeError("staff must return a chatapp.Staff that has an id and a name, or None.")
    name = truncate_line(str(staff.name), accounts.MAX_NAME_CHARS)
    return Staff(truncate_line(str(staff.id), MAX_ID_CHARS), name)
