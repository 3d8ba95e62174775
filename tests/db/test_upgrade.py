"""Databases that earlier releases wrote, opened by this one.

The tests use only public interfaces, and compare with what the release showed at its dump. The
clock is frozen at that moment until a test advances it, so no deadline passes by itself.
"""

import httpx2
import pytest

from chatapp.testing import ToolCall
from tests.db import snapshots, upgrade_app
from tests.db.dumps import restore_dump
from tests.support.waiting import wait_until

all_formats = pytest.mark.parametrize("dump", ["001", "008"], indirect=True)
# The wording of the releases that wrote the dumps, which derived names from identifiers.
RELEASED_TEXTS_TOML = """
tools = { cancel_order = "cancel order", check_stock = "check stock", get_cart = "get cart" }
arguments.order_id = "order id"
agents.returns = "returns"
tool_no_result = "We couldn’t confirm whether this went through. Please check before trying again."
"""

format_001 = pytest.mark.parametrize("dump", ["001"], indirect=True)
format_008 = pytest.mark.parametrize("dump", ["008"], indirect=True)

MAX_RETRY_DELAY_SECONDS = 900


class UpgradedApp:
    """The current code on a restored `dump`. Conversations are addressed by their name in it."""

    def __init__(self, harness, dump, clock):
        self.harness, self.clock, self.app = harness, clock, harness.app
        self.conversations, self.expected = dump["conversations"], dump["expected"]
        self.credentials = dump["credentials"]
        self.staff_cookie = self.credentials.get("staff")
        transport = httpx2.WSGITransport(harness.app)
        self.http = httpx2.Client(base_url="http://localhost/chat/", transport=transport)

    def run_cli(self, *arguments):
        return self.harness.run_cli(*arguments).stdout

    def connect(self, name):
        """Return a ChatClient of the owner of the conversation `name`, and its ID."""
        entry = self.conversations[name]
        return self.harness.create_client(token=entry["token"]), entry["id"]

    def get_conversation(self, name):
        return snapshots.capture_conversations(self.http, {name: self.conversations[name]})[name]

    def get_customer_page(self, name):
        return snapshots.fetch(self.http, "", self.conversations[name]["token"]).text

    def get_staff_page(self, path):
        return snapshots.fetch(self.http, f"staff/{path}", Cookie=self.staff_cookie).text

    def post_as_staff(self, name, action, **form):
        path = f"staff/c/{self.conversations[name]['id']}/{action}"
        response = self.http.post(path, data=form, headers={"Cookie": self.staff_cookie})
        assert not response.is_error, response.text

    def is_waiting(self, name):
        return self.conversations[name]["id"] in self.get_staff_page("?only=waiting")


@pytest.fixture
def dump(request, deployment):
    return restore_dump(deployment, request.param)


@pytest.fixture
def open_dump(dump, create_harness, monkeypatch, tmp_path):
    """Return a function that starts the app on `dump`, which migrates it."""
    texts_path = tmp_path / "texts.toml"
    texts_path.write_text(RELEASED_TEXTS_TOML)

    def open_dump(**settings):
        clock = upgrade_app.Clock(dump["time"])
        clock.install(monkeypatch.setattr)
        settings |= upgrade_app.SETTINGS | {"CHAT_TEXTS": texts_path}
        harness = create_harness(upgrade_app.create_app, **settings)
        clock.install(monkeypatch.setattr)  # For the modules that the app has just imported.
        harness.runtime.worker.start()
        return UpgradedApp(harness, dump, clock)

    return open_dump


@pytest.fixture
def upgraded(open_dump):
    return open_dump()


def assert_pages_show(pages, expected_pages):
    """Assert that each page has its expected texts in order. A later release may add others."""
    for name, expected_texts in expected_pages.items():
        remaining_texts = iter(pages[name])
        for text in expected_texts:
            assert text in remaining_texts, f"{name} lacks {text!r}: {pages[name]}"


def get_deliveries(recipient):
    """Return what `recipient` has received, by email address, asserting no duplicates."""
    deliveries = {payload["email"]: payload for payload in list(recipient.deliveries)}
    assert len(deliveries) == len(recipient.deliveries)
    return deliveries


def wait_for_delivery(recipient, email):
    return wait_until(lambda: get_deliveries(recipient).get(email))


@all_formats
def test_api_returns_the_same_messages_and_events(upgraded):
    arguments, expected = (upgraded.http, upgraded.conversations), upgraded.expected
    assert snapshots.capture_conversations(*arguments) == expected["conversations"]
    assert snapshots.capture_streams(*arguments) == expected["streams"]


@all_formats
def test_metrics_keep_their_values(upgraded):
    metrics, expected = snapshots.capture_metrics(upgraded.http), upgraded.expected["metrics"]
    assert {name: metrics.get(name) for name in expected} == expected


@all_formats
def test_guest_cookie_opens_its_conversation(upgraded):
    page = snapshots.fetch(upgraded.http, "", Cookie=upgraded.credentials["guest"])
    assert "By cookie." in page.text


@all_formats
def test_conversation_left_for_a_new_chat_stays_hidden(upgraded):
    assert "Private." not in upgraded.get_customer_page("left_for_new_chat")


@all_formats
def test_export_keeps_replaced_attempt(upgraded):
    assert "Half" not in str(upgraded.get_conversation("tools"))
    assert "Half" in upgraded.run_cli("conversations", "export", "--customer", "7")


@all_formats
def test_conversation_continues_with_its_history_and_agent(upgraded, claude):
    upgraded.clock.advance()
    client, conversation_id = upgraded.connect("tools")
    first_question = client.messages(conversation_id)[0]["parts"][0]["text"]
    path = f"api/conversations/{conversation_id}/messages"
    headers = {"Authorization": f"Bearer {client.token}"}
    repeated = upgraded.http.post(path, json={"text": "Again", "id": "first"}, headers=headers)
    assert "event: handoff" in repeated.text and claude.requests == []

    claude.reply("Still here.")
    assert client.send(conversation_id, "And now?").done
    [request] = claude.requests
    assert "Handle returns." in request.system
    assert request.messages[0]["content"][0]["text"] == first_question


@all_formats
def test_paused_call_can_be_approved(upgraded, claude):
    upgraded.clock.advance()
    client, conversation_id = upgraded.connect("paused")
    call_id = client.messages(conversation_id)[-1]["parts"][-1]["id"]
    claude.reply("Cancelled.")
    assert client.resume(conversation_id, approved=[call_id]).done
    assert upgraded.app.cancelled_orders == ["7"]


@all_formats
def test_paused_call_expires_at_its_deadline(upgraded):
    upgraded.clock.advance(1801)
    wait_until(lambda: upgraded.get_conversation("paused")["messages"][-1]["status"] != "waiting")
    assert upgraded.app.cancelled_orders == []


@all_formats
def test_running_answer_keeps_its_text_and_can_be_retried(upgraded, claude):
    upgraded.clock.advance(20)
    client, conversation_id = upgraded.connect("running")
    wait_until(lambda: client.messages(conversation_id)[-1]["status"] == "error")
    assert client.messages(conversation_id)[-1]["parts"][0]["text"] == "Cut off here"
    claude.reply("All of it.")
    assert client.retry(conversation_id).assistant_text == "All of it."


@all_formats
def test_only_pending_request_is_delivered(upgraded):
    helpdesk, email = upgraded.app.helpdesk, "pending-request@example.com"
    helpdesk.is_failing = False
    upgraded.clock.advance(MAX_RETRY_DELAY_SECONDS)
    payload, expected = wait_for_delivery(helpdesk, email), upgraded.expected["helpdesk"][email]
    assert {key: payload[key] for key in expected} == expected
    assert "delivered-request@example.com" not in helpdesk.attempts
    assert "failed-request@example.com" not in helpdesk.attempts


@format_001
def test_conversations_are_indexed_for_search(upgraded):
    upgraded.clock.advance()
    expected_id = upgraded.conversations["tools"]["id"]
    assert expected_id in upgraded.run_cli("conversations", "list", "--email", "ada@example.com")
    link = upgraded.run_cli("staff", "add", "sam@shop.example", "--name", "Sam").split()[0]
    response = upgraded.http.post(link.partition("/chat/")[2])
    upgraded.staff_cookie = response.headers["Set-Cookie"].partition(";")[0]
    assert upgraded.conversations["approvals"]["id"] in upgraded.get_staff_page("?q=cancelled")


@format_001
@pytest.mark.parametrize(("entry", "body"), [(0, "{"), (0, '{"type":"Asked"}'), (3, "[]"), (1, "")])
def test_corrupt_event_affects_only_its_turn(deployment, dump, open_dump, entry, body):
    deployment.execute_sql(
        "UPDATE chat_events SET body = :body WHERE entry = :entry AND turn IN "
        "(SELECT key FROM chat_turns WHERE conversation = :id AND number = 1)",
        body=body,
        entry=entry,
        id=dump["conversations"]["approvals"]["id"],
    )
    messages = open_dump().get_conversation("approvals")["messages"]
    expected = dump["expected"]["conversations"]["approvals"]["messages"]
    assert [message["id"] for message in messages] == [message["id"] for message in expected]
    assert messages[2:] == expected[2:] and messages[1]["status"] == "error"
    assert "Cancelled." in str(deployment.execute_sql("SELECT body FROM chat_messages"))


@format_008
def test_customer_pages_and_photos_are_the_same(upgraded):
    arguments, expected = (upgraded.http, upgraded.conversations), upgraded.expected
    assert_pages_show(snapshots.capture_customer_pages(*arguments), expected["customer_pages"])
    assert snapshots.capture_photos(*arguments) == expected["photos"]


@format_008
def test_staff_pages_and_searches_are_the_same(upgraded):
    arguments = upgraded.http, upgraded.conversations, upgraded.staff_cookie
    assert snapshots.capture_inbox(*arguments) == upgraded.expected["inbox"]
    assert_pages_show(snapshots.capture_staff_pages(*arguments), upgraded.expected["staff_pages"])


@format_008
def test_commands_print_the_same(upgraded):
    assert snapshots.capture_commands(upgraded.run_cli) == upgraded.expected["commands"]
    export = snapshots.capture_export(upgraded.run_cli)
    usages = [usage for record in export.values() for usage in record.get("usage", {}).values()]
    assert {usage.pop("cache_write_1h") for usage in usages} == {0}  # Format 008 had no such field.
    assert export == upgraded.expected["export"]


@format_008
def test_dismissed_rating_stays_dismissed(upgraded):
    page = upgraded.get_staff_page("help")
    assert "Too vague" in page and "Just testing" not in page


@format_008
def test_unused_sign_in_link_works(upgraded):
    response = upgraded.http.post(upgraded.credentials["sign_in_path"])
    upgraded.staff_cookie = response.headers["Set-Cookie"].partition(";")[0]
    assert "Kim" in upgraded.get_staff_page("activity")


@format_008
def test_help_articles_and_staff_answer_are_searched(open_dump, claude, tmp_path):
    upgraded = open_dump(CHAT_HELP=upgrade_app.write_help_articles(tmp_path))
    upgraded.clock.advance()
    client = upgraded.harness.create_client()

    def search_help(query):
        claude.reply(ToolCall("search_help", {"query": query}))
        claude.reply("Here it is.")
        return str(client.send(client.start(), "Hello").server_tool_results)

    assert "Engraving costs nine dollars." in search_help("engrave compasses")
    assert "Return any item within 30 days." in search_help("return")


@format_008
def test_takeover_continues_and_can_be_handed_back(upgraded, claude):
    upgraded.clock.advance()
    upgraded.post_as_staff("taken_over", "reply", text="Anything else?")
    assert "Anything else?" in upgraded.get_customer_page("taken_over")
    upgraded.post_as_staff("taken_over", "hand-back")
    client, conversation_id = upgraded.connect("taken_over")
    claude.reply("The assistant again.")
    assert client.send(conversation_id, "Hello").assistant_text.endswith("The assistant again.")


@format_008
def test_abandoned_takeover_returns_to_the_queue(upgraded):
    upgraded.clock.advance(91)
    wait_until(lambda: "staff" not in upgraded.get_conversation("taken_over"))
    assert upgraded.is_waiting("taken_over")


@format_008
def test_waiting_request_goes_to_the_helpdesk_at_its_deadline(upgraded):
    upgraded.clock.advance(181)
    payload = wait_for_delivery(upgraded.app.helpdesk, "waiting@example.com")
    assert payload["note"] == "Note of waiting" and "Question of waiting" in payload["transcript"]
    assert "queued@example.com" not in upgraded.app.helpdesk.attempts


@format_008
def test_request_without_deadline_stays_queued_and_can_be_taken_over(upgraded):
    upgraded.clock.advance(7200)
    assert upgraded.is_waiting("queued") and upgraded.is_waiting("queued_after_deadline")
    upgraded.post_as_staff("queued", "take-over")
    assert upgraded.get_conversation("queued")["staff"] == {"name": "Sam"}
    assert not upgraded.is_waiting("queued")


@format_008
def test_only_pending_replies_are_mailed(upgraded):
    mailer, emails = upgraded.app.mailer, {"pending-reply@example.com", "untried-reply@example.com"}
    mailer.is_failing = False
    upgraded.clock.advance(MAX_RETRY_DELAY_SECONDS)
    for email in emails:
        assert wait_for_delivery(mailer, email) == upgraded.expected["mailer"][email]
    assert mailer.attempts.keys() == emails


@format_008
def test_outbox_retry_delivers_failed_request_and_reply(upgraded):
    app, expected = upgraded.app, upgraded.expected
    app.helpdesk.is_failing = app.mailer.is_failing = False
    upgraded.clock.advance()
    assert upgraded.run_cli("outbox", "retry") == "2 will be tried again.\n"
    email = "failed-request@example.com"
    assert wait_for_delivery(app.helpdesk, email) == expected["helpdesk"][email]
    email = "failed-reply@example.com"
    assert wait_for_delivery(app.mailer, email) == expected["mailer"][email]
