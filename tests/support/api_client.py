"""A customer's client for the JSON API of a server from `processes`."""

import ipaddress
import json
import secrets

import httpx2

from chatapp.client import AgentStreamTurn, apply_agent_event

# No keep-alive, so that any worker may accept each request.
http_client = httpx2.Client(
    trust_env=False,
    timeout=40,
    limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
)


class ApiError(Exception):
    """An error response of the JSON API."""

    def __init__(self, response):
        super().__init__(response.status_code, response.read())
        self.status, self.headers = response.status_code, response.headers
        error = response.json()["error"] if self.status != 500 else {}
        self.code, self.message = error.get("code"), error.get("message")


class EventStream:
    """An SSE response that is read on demand. `turn` accumulates the events read so far."""

    def __init__(self, response):
        self.response, self.turn = response, AgentStreamTurn()
        self._events = iter(httpx2.EventSource(response, max_event_size=None))

    def read_event(self):
        """Read one event. Return False at the end of the stream."""
        if event := next(self._events, None):
            self.turn.last_event_id = event.id
            apply_agent_event(self.turn, event.event, json.loads(event.data))
        return bool(event)

    def read_until(self, text):
        """Read until the answer ends with `text`, and return this stream."""
        while not self.turn.assistant_text.endswith(text):
            assert self.read_event(), f"The stream ended before {text!r}: {self.turn}"
        return self

    def read_to_end(self):
        """Read the remaining events, and return `turn`."""
        while self.read_event():
            pass
        return self.turn

    def close(self):
        """Disconnect, and return `turn`."""
        self.response.close()
        return self.turn


class ApiClient:
    """A visitor with one new conversation. Each request names the server that receives it.

    `ip_address` is sent as X-Forwarded-For, and is random by default. Requests raise `ApiError`.
    """

    def __init__(self, server, ip_address=None, identity=None):
        self.headers = {"X-Forwarded-For": ip_address or generate_ip_address()}
        visitor = self._send_request(server, "POST", "/visitors", {"identity": identity}).json()
        self.token = visitor["token"]
        self.headers["Authorization"] = f"Bearer {self.token}"
        self.conversation_id = self._send_request(server, "POST", "/conversations", {}).json()["id"]
        self.path = f"/conversations/{self.conversation_id}"

    def send_message(self, server, text="Hello?", *, message_id=None, resumable=True):
        action = "messages?resumable=1" if resumable else "messages"
        return self._open_stream(server, "POST", action, {"text": text, "id": message_id})

    def subscribe(self, server, last_event_id=""):
        headers = {"Last-Event-ID": last_event_id} if last_event_id else {}
        return self._open_stream(server, "GET", "stream", headers=headers)

    def resume_answer(self, server, **decisions):
        return self._open_stream(server, "POST", "resume?resumable=1", decisions)

    def retry_answer(self, server):
        return self._open_stream(server, "POST", "retry?resumable=1", {})

    def stop_answer(self, server):
        self._send_request(server, "POST", f"{self.path}/stop", {})

    def get_messages(self, server):
        return self._send_request(server, "GET", self.path).json()["messages"]

    def get_last_answer(self, server):
        """Return the stored status and text of the last message."""
        message = self.get_messages(server)[-1]
        return message["status"], "".join(part.get("text", "") for part in message["parts"])

    def _open_stream(self, server, method, action, body=None, headers=None):
        path = f"{self.path}/{action}"
        return EventStream(self._send_request(server, method, path, body, headers, stream=True))

    def _send_request(self, server, method, path, body=None, headers=None, stream=False):
        request = http_client.build_request(
            method, f"{server.url}/api{path}", json=body, headers=self.headers | (headers or {})
        )
        response = http_client.send(request, stream=stream)
        if not response.is_success:
            raise ApiError(response)
        return response


def generate_ip_address():
    """Return a random private address, for use in X-Forwarded-For."""
    return str(ipaddress.ip_address("10.0.0.0") + secrets.randbelow(2**24))


def get_pending_call_id(turn):
    """Return the id of the tool call that awaits approval."""
    return turn.pending_approval["toolCall"]["id"]
