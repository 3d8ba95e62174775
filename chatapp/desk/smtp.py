"""SMTP delivery of escalations to the helpdesk, and of staff replies to customers."""

import hashlib
import re
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, getaddresses
from functools import cached_property
from urllib.parse import unquote, urlsplit

from chatapp.conversations.text import MAX_EMAIL_LENGTH, sanitize_for_display
from chatapp.desk import ticket_text
from chatapp.desk.replies import MissedReply
from chatapp.desk.smtp_errors import AccessRefusedError, is_access_refusal
from chatapp.desk.tickets import Escalation
from chatapp.errors import SettingsError, Undeliverable

TIMEOUT_SECONDS = 20  # For each network operation.
# A server may scan a message before it acknowledges DATA, and delivers it even if we disconnect.
DATA_TIMEOUT_SECONDS = 180
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

# Not `is_email`: a header must be ASCII, and may name a single-label host such as localhost.
ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
ADDR_SPEC = re.compile(rf"{ATOM}(\.{ATOM})*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class SmtpMailer:
    """Sends mail, with one connection per message. Raises `ValueError` for an invalid argument."""

    def __init__(self, smtp_url: str, helpdesk_email: str, sender_email: str) -> None:
        self._server = SmtpServer.from_url(smtp_url)
        self._helpdesk = _parse_configured_address(helpdesk_email, "helpdesk")
        self._sender = _parse_configured_address(sender_email, "sender")

    def send_ticket(self, escalation: Escalation) -> None:
        """Mail `escalation` to the helpdesk.

        Raise `Undeliverable` for a permanent failure, and `OSError` for a transient one,
        which includes a refusal that would apply to every message.
        """
        reply_to = _encode_addr_spec(escalation.email.strip())
        body = ticket_text.format_body(escalation, has_reply_to=bool(reply_to))
        subject = ticket_text.format_subject(escalation)
        subject, body = sanitize_for_display(subject), sanitize_for_display(body)
        message = self._build_message(escalation.id, self._helpdesk, subject, body)
        if reply_to:
            message["Reply-To"] = reply_to
        self._send_message(message, self._helpdesk.addr_spec)

    def send_reply(self, reply: MissedReply) -> None:
        """Mail `reply` to the customer, with the helpdesk as Reply-To. Raise as `send_ticket`."""
        if not (recipient := _encode_addr_spec(reply.email)):
            raise Undeliverable("The customer's email address is not valid in a To header.")
        message = self._build_message(reply.id, recipient, reply.subject, reply.text)
        message["Reply-To"] = self._helpdesk
        self._send_message(message, recipient)

    def check_connection(self) -> str:
        """Log in and offer the addresses, but send nothing. Raise `SettingsError` on failure."""
        recipient = self._helpdesk.addr_spec
        try:
            with self._open_transaction(recipient):
                return f"mail to {recipient}"
        except AccessRefusedError as error:
            raise SettingsError(f"{error}. Mail stays queued. {error.hint}") from None
        except (OSError, Undeliverable) as error:
            raise SettingsError(
                f"Mail to {recipient} would fail ({error}). "
                "Check CHAT_SMTP_URL and CHAT_HELPDESK_EMAIL."
            ) from None

    def _build_message(
        self, delivery_id: str, recipient: Address | str, subject: str, body: str
    ) -> EmailMessage:
        # Deterministic, so that a retry has the same Message-ID.
        digest = hashlib.sha256(delivery_id.encode()).hexdigest()[:32]
        message = EmailMessage()
        message["From"] = self._sender
        message["To"] = recipient
        subject = UNPRINTABLE.sub("\ufffd", " ".join(subject.split()))
        # "=?" starts an RFC 2047 encoded word, which could contain a line break.
        message["Subject"] = subject.replace("=?", "= ?")
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = f"<{digest}@{self._sender.domain}>"
        message.set_content(UNPRINTABLE.sub("\ufffd", body), cte="quoted-printable")
        return message

    def _send_message(self, message: EmailMessage, recipient: str) -> None:
        with self._open_transaction(recipient) as smtp:
            _send_data(smtp, message)

    @contextmanager
    def _open_transaction(self, recipient: str) -> Iterator[smtplib.SMTP]:
        """Yield a session that is ready for DATA. Only RCPT and DATA can be `Undeliverable`."""
        with self._server.open_session(self._sender.domain) as smtp:
            code, text = smtp.mail(self._sender.addr_spec)
            if code >= 500:
                raise AccessRefusedError(self._server.host, "sender", code, text)
            _check_reply(code, text)
            try:
                _check_reply(*smtp.rcpt(recipient))
                yield smtp
            except smtplib.SMTPResponseException as error:
                reply = error.smtp_code, error.smtp_error
                if is_access_refusal(*reply):
                    raise AccessRefusedError(self._server.host, "sender", *reply) from None
                if not 500 <= error.smtp_code < 600:
                    raise
                raise Undeliverable(f"The SMTP server rejected the message: {error}") from None


def _check_reply(code: int, text: bytes) -> None:
    if not 200 <= code < 300:
        raise smtplib.SMTPResponseException(code, text)


def _send_data(smtp: smtplib.SMTP, message: EmailMessage) -> None:
    assert smtp.sock
    smtp.sock.settimeout(DATA_TIMEOUT_SECONDS)
    try:
        _check_reply(*smtp.data(message.as_bytes(policy=SMTP)))
    except smtplib.SMTPServerDisconnected as error:
        if isinstance(error.__context__, TimeoutError):  # A retry could deliver a duplicate.
            raise Undeliverable(
                f"The SMTP server did not acknowledge DATA within {DATA_TIMEOUT_SECONDS} s. "
                "The message may have arrived."
            ) from None
        raise
    smtp.sock.settimeout(TIMEOUT_SECONDS)


@dataclass(frozen=True)
class SmtpServer:
    """The connection parameters in CHAT_SMTP_URL."""

    host: str
    port: int
    implicit_tls: bool
    user: str
    password: str = field(repr=False)

    @classmethod
    def from_url(cls, smtp_url: str) -> SmtpServer:
        """Parse `smtp_url`. Raise a `ValueError` that does not quote it if it is invalid."""
        malformed_error = ValueError(
            "The SMTP URL must look like smtp://user:password@host:587 or smtps://host, "
            "with any / ? # [ ] in the user or password percent-encoded"
        )
        try:
            url = urlsplit(smtp_url.strip())
            host, port = (url.hostname or "").encode("idna").decode(), url.port
        except ValueError:
            raise malformed_error from None  # urllib's message can quote the password.
        suffix = url.path.strip("/") or url.query or url.fragment
        if url.scheme not in ("smtp", "smtps") or not re.fullmatch(r"[\w.:-]+", host) or suffix:
            raise malformed_error
        user, password = unquote(url.username or ""), unquote(url.password or "")
        if bool(user) != bool(password):
            raise ValueError("The SMTP URL needs both a user and a password, or neither")
        if not (user + password).isascii():
            raise ValueError("The SMTP user and password must be ASCII")
        implicit_tls = url.scheme == "smtps"
        default_port = 465 if implicit_tls else 587 if user else 25
        return cls(host, port or default_port, implicit_tls, user, password)

    @contextmanager
    def open_session(self, local_hostname: str) -> Iterator[smtplib.SMTP]:
        """Connect, negotiate TLS and log in. The password is never sent without TLS."""
        # A loopback relay seldom has a valid certificate, and needs none.
        is_local_relay = self.host in LOOPBACK_HOSTS and not self.user
        with closing(self._open_connection(local_hostname)) as smtp:
            smtp.ehlo_or_helo_if_needed()
            if not self.implicit_tls and not is_local_relay and smtp.has_extn("starttls"):
                smtp.starttls(context=self._ssl_context)
            elif not self.implicit_tls and self.user:
                raise smtplib.SMTPNotSupportedError(
                    f"{self.host} does not offer STARTTLS, so the password was not sent"
                )
            if self.user:
                self._log_in(smtp)
            smtp.ehlo_or_helo_if_needed()  # STARTTLS resets the session state.
            yield smtp
            with suppress(OSError):  # The message is accepted, so an error must not cause a retry.
                smtp.quit()

    def _log_in(self, smtp: smtplib.SMTP) -> None:
        try:
            smtp.login(self.user, self.password)
        except smtplib.SMTPResponseException as error:
            raise AccessRefusedError(
                self.host, "login", error.smtp_code, error.smtp_error
            ) from None
        except smtplib.SMTPException as error:  # It offers no password mechanism, or disconnected.
            raise AccessRefusedError(self.host, "login", None, str(error)) from None

    def _open_connection(self, local_hostname: str) -> smtplib.SMTP:
        if self.implicit_tls:
            return smtplib.SMTP_SSL(
                self.host,
                self.port,
                local_hostname,
                timeout=TIMEOUT_SECONDS,
                context=self._ssl_context,
            )
        return smtplib.SMTP(self.host, self.port, local_hostname, timeout=TIMEOUT_SECONDS)

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext:
        # Created on first use, after gevent has patched `ssl`.
        return ssl.create_default_context()


def _encode_addr_spec(text: str) -> str | None:
    """Return `text` with an IDNA-encoded domain, or None if it is unsafe in an address header."""
    local_part, _, domain = text.rpartition("@")
    if len(text) > MAX_EMAIL_LENGTH or not text.isprintable():
        return None
    try:
        ascii_domain = domain.encode("idna")
        # The codec turns straße.de into strasse.de, which is a different domain.
        if not domain.isascii() and ascii_domain.decode("idna") != domain.lower():
            return None
    except UnicodeError:
        return None
    address = f"{local_part}@{ascii_domain.decode()}"
    return address if ADDR_SPEC.fullmatch(address) and "=?" not in address else None


def _parse_configured_address(text: str, role: str) -> Address:
    addresses = getaddresses([text]) if text.strip().isprintable() else []
    if len(addresses) != 1 or not (addr_spec := _encode_addr_spec(addresses[0][1])):
        raise ValueError(
            f"The {role} address must be one address, like help@shop.example "
            "or Shop <help@shop.example>"
        )
    return Address(addresses[0][0], addr_spec=addr_spec)
