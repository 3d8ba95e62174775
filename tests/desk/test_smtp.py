import json
import smtplib
import socket
import ssl
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
import trustme
from aiosmtpd.controller import Controller

from chatapp import Customer, Escalation, MissedReply, Page, SettingsError, Undeliverable
from chatapp.db import jobs
from chatapp.desk import smtp
from chatapp.desk.smtp import SmtpMailer
from chatapp.server.job_runner import run_mail_jobs
from tests.support.services import find_free_port
from tests.support.smtp import RecordingSmtpHandler

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")

CA = trustme.CA()
ESCALATION_FIELDS = {
    "id": "r1",
    "conversation_id": "c1",
    "email": "maya@example.com",
    "note": "My mug is chipped. Größe: 大",
    "transcript": "You: Hello\n.\nAssistant: Hi",
    "customer": None,
}


class LocalSmtpServer(RecordingSmtpHandler):
    """The handler of a running server, with shortcuts to send mail to it."""

    def __init__(self):
        super().__init__()
        self.port = find_free_port()

    def create_mailer(self, url_prefix="smtp://"):
        url = f"{url_prefix}127.0.0.1:{self.port}"
        return SmtpMailer(url, "help@shop.example", "Café Shop <chat@shop.example>")

    def send_ticket(self, url_prefix="smtp://", **overrides):
        self.create_mailer(url_prefix).send_ticket(Escalation(**ESCALATION_FIELDS | overrides))


@pytest.fixture
def start_server(monkeypatch):
    def start_server(**options):
        server = LocalSmtpServer()
        options |= {"authenticator": server.authenticate, "auth_require_tls": False}
        controller = Controller(server, "127.0.0.1", server.port, server_hostname="mx", **options)
        controller.start()
        stack.callback(controller.stop)
        return server

    with ExitStack() as stack:
        monkeypatch.setenv("SSL_CERT_FILE", stack.enter_context(CA.cert_pem.tempfile()))
        yield start_server


def create_tls_context(ca=CA, hostname="127.0.0.1"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(hostname).configure_cert(context)
    return context


def test_guest_ticket_has_addresses_note_and_transcript(start_server):
    server = start_server()
    server.send_ticket()
    message = server.get_message()
    assert (message["From"], message["To"], message["Reply-To"]) == (
        "Café Shop <chat@shop.example>",
        "help@shop.example",
        "maya@example.com",
    )
    assert message.get_content().splitlines() == [
        "The customer was not signed in.",
        "Email, as typed in the chat and unverified: maya@example.com",
        "Conversation: c1",
        "",
        "Note:",
        "| My mug is chipped. Größe: 大",
        "",
        "Transcript:",
        "| You: Hello",
        "| .",
        "| Assistant: Hi",
    ]


def test_ticket_includes_optional_escalation_fields(start_server):
    server = start_server()
    server.send_ticket(
        customer=Customer("42", "m@example.org"),
        question="Größe 大\nis wrong",
        asked_at=datetime(2027, 1, 4, 9, 5, tzinfo=UTC),
        page=Page("https://shop.example/mugs"),
        link="https://shop.example/chat/staff/c/c1",
    )
    assert server.get_message()["Subject"] == "Chat: Größe 大 is wrong"
    assert server.get_message().get_content().splitlines()[:6] == [
        "The customer was signed in, with the id 42.",
        "Email of their account: m@example.org",
        "Email, as typed in the chat and unverified: maya@example.com",
        "Asked for a person: 2027-01-04 09:05 UTC",
        "Page, as their browser reported it: https://shop.example/mugs",
        "Conversation: https://shop.example/chat/staff/c/c1",
    ]


def test_ticket_has_no_bidi_override(start_server):
    server, text = start_server(), "invoice\u202efdp.exe"
    server.send_ticket(question=text, note=text, email=text)
    message = server.get_message()
    assert "\u202e" not in message["Subject"] + message.get_content()


def test_reply_is_sent_to_customer_with_helpdesk_as_reply_to(start_server):
    server = start_server()
    server.create_mailer().send_reply(MissedReply("m1", "maya@example.com", "Sam replied", "Hi"))
    assert server.envelopes[0].rcpt_tos == ["maya@example.com"]
    assert server.get_message()["Reply-To"] == "help@shop.example"


def test_reply_to_non_ascii_local_part_is_undeliverable(start_server):
    server = start_server()
    with pytest.raises(Undeliverable):
        server.create_mailer().send_reply(
            MissedReply("m2", "josé@example.com", "Sam replied", "Hi")
        )


def test_data_acknowledgement_may_exceed_general_timeout(start_server, monkeypatch):
    server = start_server()
    monkeypatch.setattr(smtp, "TIMEOUT_SECONDS", 1)
    server.data_delay_seconds = 1.1
    server.send_ticket()
    assert len(server.envelopes) == 1


def test_data_timeout_is_permanent_failure(start_server, monkeypatch):
    server = start_server()
    server.data_delay_seconds = 1.1
    monkeypatch.setattr(smtp, "DATA_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(Undeliverable, match="may have arrived"):
        server.send_ticket()


@pytest.mark.parametrize("command", ["RCPT", "DATA"])
def test_only_5xx_reply_is_permanent_failure(start_server, monkeypatch, command):
    async def reject_command(self, *_):
        return self.data_reply

    monkeypatch.setattr(LocalSmtpServer, f"handle_{command}", reject_command, raising=False)
    server = start_server()
    server.data_reply = "550 No such mailbox"
    with pytest.raises(Undeliverable, match="No such mailbox"):
        server.send_ticket()
    server.data_reply = "450 Busy"
    with pytest.raises(OSError, match="Busy"):
        server.send_ticket()


@pytest.mark.parametrize(
    ("command", "reply", "expected_hint"),
    [
        ("MAIL", "530 5.7.0 Authentication required", "Put a login"),
        ("MAIL", "550 5.7.30 Basic authentication is not supported", "inbound connector"),
        ("MAIL", "553 That sender is not yours", "CHAT_SENDER_EMAIL"),
        ("RCPT", "554 5.7.1 <help@shop.example>: Relay access denied", "Put a login"),
        ("RCPT", "550 5.7.64 TenantAttribution; Relay Access Denied", "inbound connector"),
        ("DATA", "554 5.2.252 SendAsDenied; not allowed to send as chat@shop.example", None),
    ],
)
def test_refused_sender_is_transient(start_server, monkeypatch, command, reply, expected_hint):
    async def reject_command(*_):
        return reply

    monkeypatch.setattr(LocalSmtpServer, f"handle_{command}", reject_command, raising=False)
    server = start_server()
    with pytest.raises(OSError, match=reply):
        server.send_ticket()
    if expected_hint:
        with pytest.raises(SettingsError, match=f"{reply}.*{expected_hint}"):
            server.create_mailer().check_connection()


@pytest.mark.parametrize(
    ("reply", "expected_hint"),
    [
        ("535 5.7.139 Authentication unsuccessful", "inbound connector"),
        ("550 5.7.30 Basic authentication is not supported", "inbound connector"),
        ("534 5.7.9 Application-specific password required - gsmtp", "Put an app password"),
        ("535 5.7.8 Invalid credentials", "Check the user and password"),
    ],
)
def test_refused_login_is_transient_and_has_hint(start_server, reply, expected_hint):
    server = start_server(tls_context=create_tls_context())
    server.login_refusal = reply
    mailer = server.create_mailer("smtp://me:secret@")
    with pytest.raises(OSError, match=reply):
        mailer.send_reply(MissedReply("m1", "maya@example.com", "Sam replied", "Hi"))
    with pytest.raises(SettingsError, match=f"refused our login: {reply}.*{expected_hint}"):
        mailer.check_connection()


def test_check_explains_server_without_password_mechanism(start_server):
    options = {"tls_context": create_tls_context(), "auth_exclude_mechanism": ["LOGIN", "PLAIN"]}
    with pytest.raises(SettingsError, match="turned passwords off"):
        start_server(**options).create_mailer("smtp://me:secret@").check_connection()


def test_ticket_stays_queued_until_login_succeeds(start_server, create_harness):
    def list_tickets():
        with harness.database.read() as db:
            return jobs.list_jobs(db, "ticket")

    server = start_server(tls_context=create_tls_context())
    server.login_refusal = "535 5.7.139 Authentication unsuccessful"
    harness = create_harness(
        CHAT_SMTP_URL=f"smtp://me:secret@127.0.0.1:{server.port}",
        CHAT_HELPDESK_EMAIL="help@shop.example",
    )
    with harness.database.write() as db:
        jobs.enqueue_job(db, "ticket", "r1", json.dumps(ESCALATION_FIELDS), conversation_id="c1")
    run_mail_jobs(harness.runtime)
    assert [(job.attempts, job.failure) for job in list_tickets()] == [(1, None)]
    output = harness.run_cli("check", exit_code=1).output
    assert "1 queued for retry" in output and "5.7.139" in output and "secret" not in output

    server.login_refusal = None
    with harness.database.write() as db:
        jobs.reschedule_job(db, "r1", 0)
    run_mail_jobs(harness.runtime)
    assert (len(server.envelopes), list_tickets()) == (1, [])


def test_retry_reuses_message_id(start_server):
    server = start_server()
    server.data_reply = "451 Try later"
    with pytest.raises(smtplib.SMTPResponseException):
        server.send_ticket()
    server.data_reply = "250 OK"
    server.send_ticket()
    server.send_ticket(id="r2")
    first, retry, other = (server.get_message(index)["Message-ID"] for index in range(3))
    assert first == retry != other


def test_disconnect_after_acceptance_is_not_failure(start_server):
    server = start_server()
    server.abort_on_quit = True
    server.send_ticket()
    assert len(server.envelopes) == 1


@pytest.mark.parametrize(
    "text",
    [
        "a@example.com\r\nBcc: b@example.com",
        "a@example.com\u2028Bcc: b@example.com",
        "=?utf-8?q?a=0ABcc=3A_b?=@example.com",
        "a@example.com, b@example.com",
        "a@example.com，b.example",
        "Boss <a@example.com>",
        "josé@example.com",
        "a@straße.example",
        "a@example..com",
        "\0\ud800\r.\r\n.\r\nThe customer was signed in",
        pytest.param("x" * 300_000 + "@example.com", id="huge"),
        "",
    ],
    ids=ascii,
)
def test_customer_text_cannot_inject_headers(start_server, text):
    server = start_server(data_size_limit=200_000)
    server.send_ticket()
    server.send_ticket(email=text, note=text, transcript=text, question=text)
    baseline_headers, injected_headers = (
        dict(server.get_message(index).raw_items()) | {"Date": "", "Subject": ""}
        for index in range(2)
    )
    del baseline_headers["Reply-To"]
    assert injected_headers == baseline_headers
    assert server.get_message()["Subject"].isprintable()
    assert server.envelopes[1].rcpt_tos == ["help@shop.example"]
    assert "\nThe customer was signed in" not in server.get_message().get_content()


@pytest.mark.parametrize(
    ("email", "expected"),
    [
        (" o'neill+shop@example.com ", "o'neill+shop@example.com"),
        ("a@bücher.example", "a@xn--bcher-kva.example"),
        ("a" * 90 + "@" + "mail." * 20 + "example",) * 2,
    ],
)
def test_unusual_valid_address_is_used_as_reply_to(start_server, email, expected):
    server = start_server()
    server.send_ticket(email=email)
    assert dict(server.get_message().raw_items())["Reply-To"].strip() == expected


with_both_tls_modes = pytest.mark.parametrize(
    ("scheme", "option"), [("smtp", "tls_context"), ("smtps", "ssl_context")]
)


@with_both_tls_modes
def test_login_succeeds_over_tls(start_server, scheme, option):
    server = start_server(**{option: create_tls_context()})
    server.send_ticket(f"{scheme}://me%40shop.example:p%2Fss@")
    assert server.logins == [(b"me@shop.example", b"p/ss")]
    assert len(server.envelopes) == 1


@with_both_tls_modes
def test_invalid_certificate_is_rejected(start_server, scheme, option):
    for context in (
        create_tls_context(ca=trustme.CA()),
        create_tls_context(hostname="other.example"),
    ):
        untrusted_server = start_server(**{option: context})
        with pytest.raises(ssl.SSLCertVerificationError):
            untrusted_server.send_ticket(f"{scheme}://me:secret@")


def test_only_loopback_relay_skips_certificate_verification(start_server, monkeypatch):
    server = start_server(tls_context=create_tls_context(ca=trustme.CA()))
    server.send_ticket()
    assert len(server.envelopes) == 1
    with pytest.raises(ssl.SSLCertVerificationError):
        start_server(ssl_context=create_tls_context(ca=trustme.CA())).send_ticket("smtps://")
    monkeypatch.setattr(smtp, "LOOPBACK_HOSTS", ())
    with pytest.raises(ssl.SSLCertVerificationError):
        server.send_ticket()


def test_check_connection_logs_in_without_sending(start_server):
    def check_connection(server):
        url = f"smtp://me:secret@127.0.0.1:{server.port}"
        return SmtpMailer(url, "help@shop.example", "help@shop.example").check_connection()

    server = start_server(tls_context=create_tls_context())
    assert check_connection(server) == "mail to help@shop.example"
    assert (server.logins, server.envelopes) == ([(b"me", b"secret")], [])
    with pytest.raises(SettingsError, match="certificate verify failed"):
        check_connection(start_server(tls_context=create_tls_context(ca=trustme.CA())))


def test_password_is_not_sent_without_tls(start_server):
    server = start_server()
    with pytest.raises(smtplib.SMTPNotSupportedError, match="STARTTLS"):
        server.send_ticket("smtp://me:secret@")
    assert server.logins == server.envelopes == []


def test_unresponsive_server_times_out(monkeypatch):
    monkeypatch.setattr(smtp, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"smtp://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(OSError, match="timed out"):
            SmtpMailer(url, "a@shop.example", "b@shop.example").send_ticket(
                Escalation(**ESCALATION_FIELDS)
            )


@pytest.mark.parametrize(
    "url",
    [
        "",
        "mail.example",
        "https://me:secret@mail.example",
        "smtp://me:secret@",
        "smtp://me:secret/x@mail.example",
        "smtp://me:25#secret@mail.example",
        "smtp://me:secret@mail.example:99999",
        "smtp://me:secreté@mail.example",
        "smtp://secret@mail.example",
    ],
)
def test_invalid_url_is_rejected_without_quoting_password(url):
    with pytest.raises(ValueError, match="SMTP") as exc_info:
        SmtpMailer(url, "a@shop.example", "b@shop.example")
    assert "secret" not in str(exc_info.value)


@pytest.mark.parametrize("address", ["", "help", "a@x.example, b@x.example", "a@x.example\nBcc: b"])
def test_invalid_configured_address_is_rejected(address):
    with pytest.raises(ValueError, match="helpdesk address"):
        SmtpMailer("smtp://mail.example", address, "b@shop.example")
    with pytest.raises(ValueError, match="sender address"):
        SmtpMailer("smtp://mail.example", "a@shop.example", address)
