"""Parses the values that the customer's and the staff's pages send."""

import re
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import urlsplit

from flask import request

from chatapp.conversations.message_log import MAX_MESSAGE_NUMBER
from chatapp.conversations.participants import Page
from chatapp.conversations.queries import generate_id
from chatapp.conversations.text import truncate_line

MAX_PAGE_URL_CHARS, MAX_PAGE_TITLE_CHARS = 1000, 200


class Cursor(NamedTuple):
    """The state that a page displays. It sends this with every request."""

    visitor: str = ""  # "guest-" or "customer-", followed by a hash of the owner.
    conversation_id: str = ""  # "" while the chat is empty.
    version: int = 0

    def __str__(self) -> str:
        return f"{self.visitor}.{self.conversation_id}.{self.version}"


def get_cursor() -> Cursor:
    """Return the request's cursor, or an empty one if that is missing or malformed."""
    text = request.headers.get("Chat-Seen") or get_field("seen")
    match = re.fullmatch(r"([\w-]*)\.([0-9a-f]*)\.([0-9]{1,9})", text)
    return Cursor(match[1], match[2], int(match[3])) if match else Cursor()


def get_field(name: str) -> str:
    """Return a form field with LF line endings, or "" if it is missing."""
    return request.form.get(name, "").replace("\r\n", "\n")


def derive_message_id(form_id: str, *content: str | bytes) -> str:
    """Return an idempotency key, which is the same for the same form with the same `content`."""
    prefix = form_id if re.fullmatch(r"\w{1,32}", form_id, re.ASCII) else generate_id()
    parts = (part.encode() if isinstance(part, str) else part for part in content)
    return f"{prefix}-{sha256(b'\0'.join(parts)).hexdigest()[:12]}"


def get_earlier_page_end() -> int:
    """Return the number of the newest message that "Earlier messages" asks for."""
    return min(max(request.args.get("above", 1, type=int), 1), MAX_MESSAGE_NUMBER) - 1


def parse_store_page(url: str, title: str) -> Page | None:
    """Drop the credentials, the query and the fragment, which often hold secrets."""
    with suppress(ValueError):
        scheme, host, path, _, _ = urlsplit(url)
        url = f"{scheme}://{host.rpartition('@')[2]}{path}"
        if re.fullmatch(r"https?://[^/\s]\S*", url) and len(url) <= MAX_PAGE_URL_CHARS:
            title = truncate_line(title, MAX_PAGE_TITLE_CHARS)
            return Page(truncate_line(url, MAX_PAGE_URL_CHARS), title)
    return None
