"""SMTP refusals that concern our account and not one message, and how to resolve them."""

import re
import smtplib
from typing import Literal

AUTHENTICATION_CODES = frozenset({530, 534, 535, 538})  # RFC 4954
# Servers may defer these to RCPT or DATA. The enhanced codes are for invalid credentials, and then
# Microsoft 365's for disabled passwords, no login, a forbidden sender and relaying.
ACCESS_REFUSAL = re.compile(
    r"\b5\.7\.(8|9|14|30|139|57|60|64)\b|SendAsDenied|(client|sender) (host|address) rejected"
    r"|authentication (is )?required|not authenticated|unable to relay"
    r"|relay(ing)? (access )?(denied|not (permitted|allowed))",
    re.IGNORECASE,
)
MICROSOFT_SIGNATURE = re.compile(r"\b5\.7\.(30|139|57|64)\b|\b(office365|outlook)\.com\b")
GOOGLE_SIGNATURE = re.compile(r"\bgsmtp\b|\b(gmail|google)\.com\b")

MICROSOFT_HINT = (
    "Microsoft 365 is turning SMTP passwords off, so even a correct one can fail. In the Exchange "
    "admin center, add an inbound connector for this server's IP address, and set CHAT_SMTP_URL to "
    "your domain's MX host with no password, like "
    "smtp://shop-example.mail.protection.outlook.com:25. Without a fixed IP address or port 25, "
    "use the SMTP login of a mail service such as Azure Communication Services."
)
GOOGLE_HINT = "Google refuses an account's own password. Put an app password in CHAT_SMTP_URL."
LOGIN_HINT = (
    "Check the user and password in CHAT_SMTP_URL, and percent-encode their punctuation. If the "
    "provider has turned passwords off, use an app password or a mail service's SMTP login."
)
SENDER_HINT = "Put a login in CHAT_SMTP_URL that may send from CHAT_SENDER_EMAIL."


class AccessRefusedError(smtplib.SMTPException):
    """The server would refuse any message, so mail must stay queued. `hint` says what to do."""

    def __init__(
        self, host: str, subject: Literal["login", "sender"], code: int | None, text: bytes | str
    ) -> None:
        reply = f"{code or ''} {_decode_reply(text)}".strip().removesuffix(".")
        super().__init__(f"{host} refused our {subject}: {reply}")
        evidence = f"{host} {reply}".lower()
        if MICROSOFT_SIGNATURE.search(evidence) and "sendasdenied" not in evidence:
            self.hint = MICROSOFT_HINT
        elif subject == "sender":
            self.hint = SENDER_HINT
        else:
            self.hint = GOOGLE_HINT if GOOGLE_SIGNATURE.search(evidence) else LOGIN_HINT


def is_access_refusal(code: int, text: bytes | str) -> bool:
    """Return whether a reply to RCPT or DATA refuses our account, and not only this message."""
    return code in AUTHENTICATION_CODES or bool(ACCESS_REFUSAL.search(_decode_reply(text)))


def _decode_reply(text: bytes | str) -> str:
    return " ".join((text.decode(errors="replace") if isinstance(text, bytes) else text).split())
