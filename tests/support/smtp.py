"""An aiosmtpd handler that records what it receives."""

import asyncio
import email
import email.policy

from aiosmtpd.smtp import AuthResult


class RecordingSmtpHandler:
    """Records envelopes and logins. Its other attributes control how the server responds."""

    def __init__(self):
        self.envelopes, self.logins = [], []
        self.data_reply, self.data_delay_seconds, self.abort_on_quit = "250 OK", 0, False
        self.login_refusal = None  # The reply to AUTH, if it is to fail.

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        await asyncio.sleep(self.data_delay_seconds)
        return self.data_reply

    async def handle_QUIT(self, server, session, envelope):
        if self.abort_on_quit:
            server.transport.abort()
        return "221 Bye"

    def authenticate(self, server, session, envelope, mechanism, login):
        self.logins.append((login.login, login.password))
        if self.login_refusal:
            return AuthResult(success=False, handled=False, message=self.login_refusal)
        return AuthResult(success=True)

    def get_message(self, index=-1):
        content = self.envelopes[index].content.replace(b"\r\n", b"\n")
        return email.message_from_bytes(content, policy=email.policy.default)
