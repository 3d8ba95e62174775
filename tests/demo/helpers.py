"""A conversation with the demo, through `ChatClient`."""

import secrets

from tests.support.app import sign_identity


class Conversation:
    """A new conversation on `harness`, for a new customer unless `customer_id` is set."""

    def __init__(self, harness, customer_id=None, *, is_guest=False, language="en"):
        customer_id = customer_id or secrets.token_hex(3)
        identity = sign_identity(sub=customer_id, email=f"sam+{customer_id}@example.com")
        self.client = harness.create_client(
            identity=None if is_guest else identity, headers={"Accept-Language": language}
        )
        self.id = self.client.start()

    def ask(self, text, **options):
        self.turn = self.client.send(self.id, text, **options)
        return self._format_turn()

    def submit_decision(self, decision="approved"):
        call_id = self.turn.pending_approval["toolCall"]["id"]
        self.turn = self.client.resume(self.id, **{decision: [call_id]})
        return self._format_turn()

    def _format_turn(self):
        """Return the turn's text, tool calls, results and pending approvals as one string."""
        assert self.turn.done, self.turn
        calls = [approval["toolCall"] for approval in self.turn.pending_approvals]
        prompts = [f"Approve {call['name']} {call['arguments']['order_id']}?" for call in calls]
        return f"{self.turn!r} {prompts}"
