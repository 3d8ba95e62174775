"""The app harness: a Flask app with a mounted chat, in the test's process, on plain threads.

Tests get one from the fixtures in tests/conftest.py:

    def test_answer_is_stored(claude, harness):
        claude.reply("Hi")
        customer = harness.create_customer()
        customer.ask("Hello")
        assert len(harness.load_messages(customer.conversation_id)) == 2
"""

import json
import re
import secrets
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httpx2
import jwt
import pytest
from click.testing import CliRunner
from flask import Flask, request

from chatapp import Chat, Customer, Staff
from chatapp.cli import main
from chatapp.client import ChatClient, read_agent_stream
from chatapp.conversations import message_log, queries
from chatapp.db import schema
from chatapp.db.database import Database
from tests.support.messages import build_exchange, build_rating

IDENTITY_SECRET = "an identity secret that only the tests use"

# Runs a test once on SQLite and once on PostgreSQL. The harness fixtures follow `database_url`.
on_both_databases = pytest.mark.usefixtures("database_url")


def identify_customer():
    """Stand in for the host's login, using the X-Customer and X-Email headers."""
    customer_id = request.headers.get("X-Customer")
    return Customer(id=customer_id, email=request.headers.get("X-Email")) if customer_id else None


def identify_staff():
    """Stand in for the host's staff login, using the X-Staff header."""
    name = request.headers.get("X-Staff")
    return Staff(name.lower(), name) if name else None


def create_chat(**options):
    """Return a Chat that uses `identify_customer`. `options` are passed to Chat."""
    defaults = {"instructions": "Help Acme's customers.", "identify": identify_customer}
    return Chat(**defaults | options)


def sign_identity(secret=IDENTITY_SECRET, algorithm="HS256", **claims):
    """Return an identity JWT for customer 42. `claims` override the defaults; None removes one."""
    claims = {"sub": "42", "email": "sam@example.com", "exp": time.time() + 600} | claims
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, secret and jwt.Key.from_secret(secret, algorithm), algorithm)


def build_bearer_header(token):
    return {"Authorization": f"Bearer {token}"}


def get_error(response):
    """Return the status code and the error code of a JSON API error `response`."""
    error = response.json["error"]
    assert error["message"]
    return response.status_code, error["code"]


def call_tools(claude, customer, *tool_calls, **body):
    """Make the model request `tool_calls` in one step, and return the result blocks it receives."""
    claude.reply(*tool_calls)
    claude.reply("Done.")
    assert customer.ask(**body).done
    return claude.requests[-1].results


def build_ai_sdk_message(message_id, *parts):
    """Return an AI SDK user message. Without `parts`, its text is `message_id`."""
    parts = parts or [{"type": "text", "text": message_id}]
    return {"id": message_id, "role": "user", "parts": parts}


class ServerSentEvent(NamedTuple):
    name: str | None
    id: str
    data: object


def iter_events(response):
    """Yield the events of a JSON API stream lazily, asserting the documented framing."""
    assert response.status_code == 200, response.text
    for chunk in response.iter_encoded():
        for block in chunk.decode().removesuffix("\n\n").split("\n\n"):
            if block != ": ping":
                lines = [line.split(": ", 1) for line in block.split("\n")]
                assert [name for name, _ in lines] in (["event", "id", "data"], ["id", "data"])
                fields = dict(lines)
                data = fields["data"] if fields["data"] == "[DONE]" else json.loads(fields["data"])
                yield ServerSentEvent(fields.get("event"), fields["id"], data)


class AppHarness(ExitStack):
    """Mount a chat at /chat, configured by `settings`. Leaving the `with` block closes it.

    Args:
        source: A Chat, which is mounted in a new app whose instance and template directory is
            `directory`. Or an app factory such as `chatapp.demo.create_app`, for which `settings`
            are environment variables and `directory` is the working directory until `close`.

    Attributes:
        app: The Flask app.
        runtime: What `Chat.init_app` returned. Its jobs start at the first request or at `start()`.
        database: The test's own connection pool for the chat's database.
        staff: A StaffClient named Sam. It is authorized if the Chat has `staff=identify_staff`.
    """

    def __init__(self, source, directory, settings):
        super().__init__()
        self.directory = Path(directory)
        self._environment = {
            name: str(value)
            for name, value in settings.items()
            if isinstance(value, str | int | float | Path)
        }
        with ExitStack() as cleanup:  # Restores the environment if the settings are rejected.
            if isinstance(source, Chat):
                self.app = Flask("host", instance_path=str(directory), template_folder=directory)
                self.app.config.update(settings)
                source.init_app(self.app)
            else:
                monkeypatch = cleanup.enter_context(pytest.MonkeyPatch.context())
                monkeypatch.chdir(directory)
                for name, value in self._environment.items():
                    monkeypatch.setenv(name, value)
                self.app = source()
            self.push(cleanup.pop_all())
        self.runtime = self.app.extensions["chatapp"]
        self.database = Database(self.runtime.settings.database_url)
        self.callback(self.database.close)
        self.callback(self.runtime.close)
        self.staff = self.create_staff("Sam")

    def create_customer(self, customer_id=None, email=None, ip_address="127.0.0.1"):
        """Return a CustomerClient with a new conversation. Without `customer_id` it is a guest."""
        return CustomerClient(self.app, customer_id, email, ip_address)

    def create_staff(self, name):
        return StaffClient(self.app, name)

    def create_client(self, **options):
        """Return a `chatapp.client.ChatClient` that calls the app directly."""
        transport = httpx2.WSGITransport(self.app)
        client = ChatClient("http://localhost/chat", transport=transport, **options)
        return self.enter_context(client)

    def run_cli(self, *arguments, exit_code=0, **settings):
        """Run `chatapp` with the app's settings and `settings`, and return click's Result."""
        result = CliRunner().invoke(main, arguments, env=self._environment | settings)
        assert not isinstance(result.exception, Exception), (result.output, result.exception)
        assert result.exit_code == exit_code, result.output
        return result

    def seed_conversation(self, question, *events, owner="guest:1", columns=None, **options):
        """Store a conversation of one exchange without calling the model, and return its ID.

        `question`, `events` and `options` go to `build_exchange`; `columns` to `store_messages`.
        """
        conversation_id = secrets.token_hex(12)
        with self.database.write() as db:
            queries.insert_conversation(db, conversation_id, owner)
        exchange = build_exchange(1, question, *events, **options)
        self.store_messages(conversation_id, *exchange, **columns or {})
        return conversation_id

    def store_messages(self, conversation_id, *new_messages, **columns):
        """Insert or overwrite `new_messages`, and set `columns` on the conversation's row."""
        with self.database.write() as db:
            row = queries.find_conversation(db, conversation_id, lock=True)
            queries.save_conversation(
                db, message_log.write_messages(db, row, *new_messages)._replace(**columns)
            )

    def store_rating(self, conversation_id, helpful, comment=""):
        """Rate the last message, which must be an answer."""
        answer = self.load_messages(conversation_id)[-1]
        answer.apply(build_rating(helpful, comment))
        self.store_messages(conversation_id, answer)

    def update_conversation(self, conversation_id, **columns):
        with self.database.write() as db:
            row = queries.find_conversation(db, conversation_id, lock=True)
            queries.save_conversation(db, row._replace(**columns))

    def age_conversations(self, seconds):
        """Move the last update of every conversation `seconds` into the past."""
        table = schema.conversations
        with self.database.write() as db:
            db.execute(table.update().values(updated_at=table.c.updated_at - seconds))

    def expire_staff_deadline(self, conversation_id):
        """Time out the conversation's wait for staff, or its assignment to a staff member."""
        self.update_conversation(conversation_id, status_due_at=time.time() - 1)

    def load_conversation(self, conversation_id):
        """Return the conversation's database row."""
        with self.database.read() as db:
            return queries.find_conversation(db, conversation_id)

    def load_messages(self, conversation_id):
        with self.database.read() as db:
            return message_log.load_messages(db, conversation_id)


class CustomerClient:
    """A customer with one conversation, on the JSON API and the chat page.

    Attributes:
        http: A Flask test client that carries the customer's credentials.
        path: The conversation's path in the JSON API.
    """

    def __init__(self, app, customer_id, email, ip_address):
        self.http = app.test_client()
        environ = self.http.environ_base
        environ["REMOTE_ADDR"] = ip_address
        if customer_id:
            environ |= {"HTTP_X_CUSTOMER": customer_id} | ({"HTTP_X_EMAIL": email} if email else {})
        else:
            token = self.http.post("/chat/api/visitors", json={}).json["token"]
            environ["HTTP_AUTHORIZATION"] = f"Bearer {token}"
        self.conversation_id = self.http.post("/chat/api/conversations", json={}).json["id"]
        self.path = f"/chat/api/conversations/{self.conversation_id}"

    def post(self, action, **body):
        """POST `body` as JSON to `path`/`action`, and return the response unread."""
        return self.http.post(f"{self.path}/{action}", json=body)

    def run_turn(self, action, **body):
        """Like `post`, but read the stream to its end and return an AgentStreamTurn."""
        response = self.post(action, **body)
        assert response.status_code == 200, response.text
        return read_agent_stream(response.iter_encoded())

    def ask(self, text="Hello", **body):
        return self.run_turn("messages", text=text, **body)

    def start_turn(self, until, action="messages", **body):
        """Read a turn up to the first event named `until`, return that, and leave it running."""
        body = {"text": "Hello", **body} if action == "messages" else body
        response = self.post(f"{action}?resumable=1", **body)
        event = next(event for event in iter_events(response) if event.name == until)
        response.close()
        return event

    def post_ai_sdk(self, *ui_messages, trigger="submit-message", **options):
        """POST `ui_messages` to the AI SDK route as chat "my chat". `options` go to `http.post`."""
        body = {"id": "my chat", "messages": ui_messages, "trigger": trigger}
        return self.http.post("/chat/api/ai-sdk", json=body, **{"buffered": True} | options)

    def watch(self):
        """Read the latest answer's stream to its end, and return an AgentStreamTurn."""
        return read_agent_stream(self.http.get(f"{self.path}/stream").iter_encoded())

    def stop(self):
        assert self.post("stop").status_code == 204

    def get_messages(self):
        return self.http.get(self.path).json["messages"]

    def get_last_message(self):
        return self.get_messages()[-1]

    def get_page(self):
        """Return the HTML of the chat page."""
        return self.http.get("/chat/").text


class StaffClient:
    """A staff member on the staff pages. Paths are relative to /chat/staff/."""

    def __init__(self, app, name):
        self.http = app.test_client()
        self.http.environ_base["HTTP_X_STAFF"] = name

    def get_page(self, path="", **query):
        """Return the HTML at `path`, asserting status 200."""
        response = self.http.get(f"/chat/staff/{path}", query_string=query)
        assert response.status_code == 200, response.text
        return response.text

    def post(self, path, **form):
        return self.http.post(f"/chat/staff/{path}", data=form)

    def take_over(self, conversation_id):
        assert self.post(f"c/{conversation_id}/take-over").status_code == 303

    def reply(self, conversation_id, text, **form):
        assert self.post(f"c/{conversation_id}/reply", text=text, **form).status_code == 303

    def hand_back(self, conversation_id):
        assert self.post(f"c/{conversation_id}/hand-back").status_code == 303

    def search_inbox(self, text="", **query):
        """Return the IDs of the conversations that the inbox lists for `text`, in order."""
        return re.findall(r'href="/chat/staff/c/(\w+)"', self.get_page(q=text, **query))
