"""Staff accounts for a chat without a host login, with their sign-in links and sessions."""

import secrets
import time
from hashlib import sha256
from typing import Literal

import sqlalchemy as sa

from chatapp.conversations.participants import Staff
from chatapp.db.database import build_upsert
from chatapp.db.schema import staff_accounts, staff_tokens

LINK_TTL_SECONDS = 86_400
SESSION_TTL_SECONDS = 30 * 86_400
MAX_NAME_CHARS = 80

type TokenKind = Literal["link", "session"]

a, t = staff_accounts.c, staff_tokens.c


def invite_staff(db: sa.Connection, staff: Staff) -> str:
    """Create or rename an account. Return a new link token, which revokes the previous one."""
    upsert = build_upsert(db.dialect.name, staff_accounts, "name")
    db.execute(upsert, {"email": staff.id, "name": staff.name})
    db.execute(staff_tokens.delete().where(t.email == staff.id, t.kind == "link"))
    return _create_token(db, "link", staff.id, LINK_TTL_SECONDS)


def delete_account(db: sa.Connection, email: str) -> bool:
    """Delete an account and its tokens. Return False if it does not exist."""
    db.execute(staff_tokens.delete().where(t.email == email))
    return bool(db.execute(staff_accounts.delete().where(a.email == email)).rowcount)


def list_accounts(db: sa.Connection) -> list[Staff]:
    return [Staff(*row) for row in db.execute(staff_accounts.select().order_by(a.email))]


def has_accounts(db: sa.Connection) -> bool:
    return db.scalar(sa.select(a.email).limit(1)) is not None


def find_account(db: sa.Connection, kind: TokenKind, token: str) -> Staff | None:
    """Return the account of an unexpired `token`."""
    query = staff_accounts.select().where(a.email == t.email, _match_token(kind, token))
    row = db.execute(query).first()
    return Staff(*row) if row else None


def create_session(db: sa.Connection, link_token: str) -> str | None:
    """Consume `link_token`, and return a session token. Only one caller gets it."""
    consume = staff_tokens.delete().where(_match_token("link", link_token)).returning(t.email)
    email = db.scalar(consume)
    return _create_token(db, "session", email, SESSION_TTL_SECONDS) if email else None


def delete_session(db: sa.Connection, session_token: str) -> None:
    db.execute(staff_tokens.delete().where(_match_token("session", session_token)))


def _create_token(db: sa.Connection, kind: TokenKind, email: str, ttl_seconds: float) -> str:
    token, now = secrets.token_hex(24), time.time()
    db.execute(staff_tokens.delete().where(t.expires_at < now))
    row = {"digest": _hash_token(token), "kind": kind, "email": email}
    db.execute(staff_tokens.insert(), row | {"expires_at": now + ttl_seconds})
    return token


def _match_token(kind: TokenKind, token: str) -> sa.ColumnElement[bool]:
    return sa.and_(t.digest == _hash_token(token), t.kind == kind, t.expires_at > time.time())


def _hash_token(token: str) -> str:
    return sha256(token.encode()).hexdigest()
