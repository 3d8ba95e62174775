"""Run a release from the git history against the fake model, and dump what it stored and showed.

python -m tests.db.record_dump 008
"""

import re
import shutil
import subprocess
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx2

from chatapp.testing import Fail, Finish, Text, Thinking, ToolCall, Wait
from tests.db import dumps, snapshots, upgrade_app
from tests.support.api_client import ApiClient, get_pending_call_id
from tests.support.app import sign_identity
from tests.support.images import build_data_url, create_image
from tests.support.processes import PROJECT_ROOT, Deployment
from tests.support.waiting import wait_until

RELEASE_COMMITS = frozendict({"001": "36f1b64", "008": "a44a55f"})  # By stored format.
# In the past, so that a test which depends on the real clock fails at once.
START_TIME = datetime(2026, 6, 15, 12, tzinfo=UTC).timestamp()
DAY_SECONDS = 86_400
SPECIAL_TEXT = "\0 '; -- \u2028 😀 語"
HELPDESK_LIMIT = 4
REQUIRED_IN_008 = """
    Question StaffReply Note Began Consulted StepStarted PhotosRejected Thinking Wrote Usage Replied
    Called Progressed Approved Claimed Returned HandedOff Paused Resumed Ended Rated
    ok refused failed declined expired cancelled unknown done length refusal stopped
    person_awaited person_asked person_queued nobody_came still_queued address_left request_failed
    staff_joined staff_left handed_back
"""


class Recorder:
    """Drives one release's server, and collects the parts of its dump."""

    def __init__(self, deployment, server):
        self.deployment, self.server, self.claude = deployment, server, deployment.claude
        self.http = httpx2.Client(base_url=f"{server.url}/", trust_env=False, timeout=40)
        self.conversations, self.credentials = {}, {}

    def call_control(self, name, **body):
        url = f"{self.server.origin}/control/{name}"
        return self.http.post(url, json=body).raise_for_status().json()

    def advance_clock(self, seconds):
        time.sleep(1.5)  # Lets the worker store its buffered counters.
        self.call_control("advance", seconds=seconds)

    def run_cli(self, *arguments):
        return self.call_control("cli", arguments=arguments)["output"]

    def create_client(self, name, identity=None):
        client = ApiClient(self.server, identity=identity)
        self.conversations[name] = {"id": client.conversation_id, "token": client.token}
        return client

    def run_turn(self, client, text, *responses, **body):
        """Send `text`, and read the answer. Each of `responses` is one response of the model."""
        for response in responses:
            self.claude.reply(*response if isinstance(response, tuple) else [response])
        response = self.post(f"api{client.path}/messages", client, json={"text": text, **body})
        return snapshots.parse_events(response.text)

    def start_conversation(self, name, text, *responses, **body):
        client = self.create_client(name)
        self.run_turn(client, text, *responses, **body)
        return client

    def post(self, path, client=None, headers=None, **options):
        response = self.http.post(path, headers=client.headers if client else headers, **options)
        assert not response.is_error, f"POST {path}: {response.status_code}\n{self.server.log}"
        return response

    def post_as_staff(self, path, **form):
        return self.post(f"staff/{path}", headers={"Cookie": self.credentials["staff"]}, data=form)

    def get_staff_page(self, path):
        return snapshots.fetch(self.http, f"staff/{path}", Cookie=self.credentials["staff"]).text

    def get_pending_call_id(self, client):
        return get_pending_call_id(client.subscribe(self.server).read_to_end())

    def wait_for_attempt(self, recipient, email):
        wait_until(lambda: email in self.call_control("attempts")[recipient], 60)


def record_answers(recorder):
    """Record the kinds of answer that every release has."""
    server, claude = recorder.server, recorder.claude
    identity = sign_identity(sub="7", email="ada@example.com", exp=START_TIME + 20 * DAY_SECONDS)
    client = recorder.create_client("tools", identity)
    skus = "tent", "missing", "broken"
    recorder.run_turn(
        client,
        SPECIAL_TEXT,
        (Thinking("hm"), "Let me see. ", *[ToolCall("check_stock", {"sku": sku}) for sku in skus]),
        ToolCall("transfer_to_returns"),
        Text(SPECIAL_TEXT),
        id="first",
    )
    recorder.run_turn(client, "More?", ("Half", Fail()))
    claude.reply("Whole ", Wait(0.5), "answer.")
    turn = client.retry_answer(server).read_until("Whole ").close()
    recorder.conversations["tools"]["last_event_id"] = turn.last_event_id
    client.subscribe(server).read_to_end()

    client = recorder.create_client("approvals")
    for order_id, decision, text in ("1042", "approved", "Cancelled."), ("9", "rejected", "Kept."):
        recorder.run_turn(client, "Cancel it", ToolCall("cancel_order", {"order_id": order_id}))
        claude.reply(text)
        decisions = {decision: [recorder.get_pending_call_id(client)]}
        client.resume_answer(server, **decisions).read_to_end()

    client = recorder.create_client("endings")
    recorder.run_turn(client, "A long one", ("Too long", Finish("max_tokens")))
    recorder.run_turn(client, "A bad one", ("No", Finish("refusal")))
    claude.reply("Stopped here", Wait(30))
    stream = client.send_message(server, "A slow one").read_until("here")
    client.stop_answer(server)
    stream.read_to_end()
    recorder.run_turn(client, "A failing one", ("Broken", Fail()))

    expiring_call = ToolCall("cancel_order", {"order_id": "8"})
    client = recorder.start_conversation("pause_expired", "Cancel order 8", expiring_call)
    recorder.advance_clock(DAY_SECONDS)
    wait_until(lambda: client.get_last_answer(server)[0] != "waiting")


def record_unfinished_answers(recorder):
    """Leave one answer paused and one running. Call it last, since both have deadlines."""
    server = recorder.server
    call = Thinking("hm"), ToolCall("cancel_order", {"order_id": "7"})
    recorder.start_conversation("paused", "Cancel order 7", call)
    recorder.claude.reply(Text("Cut off here", pace=0.07), Wait(threading.Event()))
    recorder.create_client("running").send_message(server).read_until("here").close()
    time.sleep(2)  # Lets the worker store the text, the counters and the search index.


def record_guest_cookie(recorder, get_prefix):
    """Ask from the page with a cookie. `get_prefix` maps its HTML to the prefix of its forms."""
    page = recorder.http.get("")
    recorder.credentials["guest"] = page.headers["Set-Cookie"].partition(";")[0]
    recorder.http.cookies.clear()
    headers = {"Cookie": recorder.credentials["guest"]}
    recorder.claude.reply("By cookie.")
    recorder.post(f"{get_prefix(page.text)}ask", headers=headers, data={"text": "From the page"})
    wait_until(lambda: "Regenerate" in recorder.http.get("", headers=headers).text)
    recorder.http.cookies.clear()


def request_person(recorder, name, email="", prefix=""):
    """Start the conversation `name`, and ask for a person in it."""
    client = recorder.start_conversation(name, f"Question of {name}", "Ask our team.")
    path = f"{prefix.format(client.conversation_id)}person"
    recorder.post(path, client, data={"email": email, "note": f"Note of {name}"})
    return client


def record_format_001(recorder):
    record_answers(recorder)
    record_guest_cookie(recorder, lambda html: re.search(r'/chat/(c/\w+/)ask"', html)[1])
    client = recorder.start_conversation("left_for_new_chat", "Hello?", "Private.")
    recorder.post(f"c/{client.conversation_id}/new", client)
    for state in "delivered", "pending":
        request_person(recorder, f"request_{state}", f"{state}-request@example.com", "c/{}/")
        recorder.wait_for_attempt("helpdesk", f"{state}-request@example.com")
    record_unfinished_answers(recorder)


def record_format_008(recorder):
    record_answers(recorder)
    record_guest_cookie(recorder, lambda _: "")
    recorder.post("new", recorder.start_conversation("left_for_new_chat", "Hello?", "Private."))
    record_rare_events(recorder)
    record_staff_accounts(recorder)
    record_offline_requests(recorder)
    record_flagged_answers(recorder)
    record_online_requests(recorder)
    record_unfinished_answers(recorder)


def record_rare_events(recorder):
    server, claude = recorder.server, recorder.claude
    page = {"url": "https://chat.shop.example/products/tent", "title": "Tent"}
    photos = [build_data_url(create_image(size=(16, 16)))]
    client = recorder.start_conversation("photos", "My tent", "Torn.", photos=photos, page=page)
    rejection = Fail(400, message="Could not process image")
    recorder.run_turn(client, "", rejection, "I cannot see it.", photos=photos)

    client = recorder.start_conversation("regenerated", "Can I return an item?", "Within 30 days.")
    for response in ("For 30 days.",), ("Lost", Fail()):
        claude.reply(*response)
        client.retry_answer(server).read_to_end()

    client = recorder.start_conversation("client_tool", "My cart?", ToolCall("get_cart", id="cart"))
    recorder.post("claim", client, data={"call": "cart", "tab": "first-tab"})
    claude.reply("A mug.")
    results = [{"toolCallId": "cart", "result": ["mug"]}]
    client.resume_answer(server, clientToolResults=results).read_to_end()

    client = recorder.create_client("late_tools")
    calls = tuple(ToolCall("check_stock", {"sku": sku}) for sku in ("slow", "hung"))
    recorder.run_turn(client, "In stock?", calls, "I do not know.")
    wait_until(lambda: "'left': 3" in str(client.get_messages(server)))
    recorder.run_turn(client, "Cancel order 5", ToolCall("cancel_order", {"order_id": "5"}))
    client.stop_answer(server)
    recorder.run_turn(client, "My cart?", ToolCall("get_cart"))
    client.stop_answer(server)


def record_offline_requests(recorder):
    for state in "delivered", "pending", "failed":
        request_person(recorder, f"request_{state}", f"{state}-request@example.com")
        recorder.wait_for_attempt("helpdesk", f"{state}-request@example.com")


def record_staff_accounts(recorder):
    for name in "Sam", "Kim":
        output = recorder.run_cli("staff", "add", f"{name.lower()}@shop.example", "--name", name)
        recorder.credentials["sign_in_path"] = re.search(r"staff/sign-in/\S+", output)[0]
        if name == "Sam":  # Kim's link stays unused.
            response = recorder.post(recorder.credentials["sign_in_path"])
            recorder.credentials["staff"] = response.headers["Set-Cookie"].partition(";")[0]
            recorder.http.cookies.clear()


def record_flagged_answers(recorder):
    ratings = {
        "rated_helpful": {"helpful": True},
        "rated_unhelpful": {"helpful": False, "comment": "Too vague"},
        "rating_dismissed": {"helpful": False, "comment": "Just testing"},
    }
    for name, rating in ratings.items():
        client = recorder.start_conversation(name, f"Return an item, {name}?", "It depends.")
        answer_id = client.get_messages(recorder.server)[-1]["id"]
        recorder.post(f"api{client.path}/messages/{answer_id}/rating", client, json=rating)
    search = ToolCall("search_help", {"query": "llamas"})
    recorder.start_conversation("unanswered", "Do you sell llamas?", search, "I do not know.")
    search = ToolCall("search_help", {"query": "return"})
    recorder.start_conversation("help_search", "Refund policy?", search, "Within 30 days.")

    pattern = rf'name="for" value="({recorder.conversations["rating_dismissed"]["id"]}[^"]*)"'
    match = wait_until(lambda: re.search(pattern, recorder.get_staff_page("help/unhelpful")))
    recorder.post_as_staff("help/dismiss", **{"for": match[1]})
    answer = {"question": "Do you engrave compasses?", "text": "Engraving costs nine dollars."}
    recorder.post_as_staff("help/answers/new", **answer)


def record_online_requests(recorder):
    def wait_in_inbox(name, email=""):
        recorder.get_staff_page("waiting")  # Marks Sam as online.
        time.sleep(1.5)
        return request_person(recorder, name, email)

    def take_over(name, email=""):
        client = wait_in_inbox(name, email)
        recorder.post_as_staff(f"c/{client.conversation_id}/take-over")
        recorder.post_as_staff(f"c/{client.conversation_id}/reply", text="A replacement is coming.")
        return client

    def hand_back(client):
        recorder.post_as_staff(f"c/{client.conversation_id}/hand-back")

    wait_in_inbox("sent_after_deadline", "deadline@example.com")
    wait_in_inbox("queued_after_deadline")
    take_over("staff_left")
    hand_back(client := take_over("handed_back"))
    recorder.run_turn(client, "Thanks", "You are welcome.")
    for state in "delivered", "pending", "failed":
        hand_back(take_over(f"reply_{state}", f"{state}-reply@example.com"))
    recorder.advance_clock(200)
    for state in "delivered", "pending", "failed":
        recorder.wait_for_attempt("mailer", f"{state}-reply@example.com")
    recorder.wait_for_attempt("helpdesk", "deadline@example.com")
    request_person(recorder, "queued", "queued@example.com")  # Sam is offline, the helpdesk full.

    wait_in_inbox("waiting", "waiting@example.com")
    client = take_over("taken_over")
    recorder.post("person", client, data={"email": "untried-reply@example.com", "note": ""})
    recorder.post("ask", client, data={"text": "When will it come?"})
    recorder.post_as_staff(f"c/{client.conversation_id}/reply", text="On Friday.")


def capture_expected(recorder, format_number):
    http, conversations = recorder.http, recorder.conversations
    expected = {
        "conversations": snapshots.capture_conversations(http, conversations),
        "streams": snapshots.capture_streams(http, conversations),
        "metrics": snapshots.capture_metrics(http),
        **recorder.call_control("attempts"),
    }
    if format_number == "001":
        return expected
    cookie = recorder.credentials["staff"]
    return expected | {
        "photos": snapshots.capture_photos(http, conversations),
        "customer_pages": remove_layout(snapshots.capture_customer_pages(http, conversations)),
        "inbox": snapshots.capture_inbox(http, conversations, cookie),
        "staff_pages": remove_layout(snapshots.capture_staff_pages(http, conversations, cookie)),
        "commands": snapshots.capture_commands(recorder.run_cli),
        "export": snapshots.capture_export(recorder.run_cli),
    }


def remove_layout(pages):
    """Drop the texts that nearly all `pages` share, which do not come from the database."""
    counts = Counter(text for texts in pages.values() for text in set(texts))
    return {
        name: [text for text in texts if counts[text] < 0.75 * len(pages)]
        for name, texts in pages.items()
    }


def assert_complete(tables):
    """Assert that `tables` has rows in every table, and every kind of message and outbox row."""
    assert [name for name, rows in tables.items() if not rows] == []
    bodies = "".join(row["body"] for row in tables["chat_messages"])
    assert [name for name in REQUIRED_IN_008.split() if f':"{name}"' not in bodies] == []
    outbox = tables["chat_outbox"]
    assert len({(row["kind"], bool(row["due_at"]), bool(row["failure"])) for row in outbox}) == 6


def extract_release(directory, format_number):
    """Extract the release that stores `format_number` into `directory`, and return `directory`."""
    command = ["git", "archive", RELEASE_COMMITS[format_number]]
    archive = subprocess.run(command, cwd=PROJECT_ROOT, stdout=subprocess.PIPE, check=True).stdout
    directory.mkdir()
    subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
    return directory


@click.command()
@click.argument("format_number", type=click.Choice(RELEASE_COMMITS))
def main(format_number):
    with TemporaryDirectory() as temporary, Deployment(Path(temporary)) as deployment:
        release_directory = extract_release(deployment.directory / "release", format_number)
        shutil.copy(upgrade_app.__file__, release_directory)
        server = deployment.start_server(
            app=f"upgrade_app:create_recording_app({START_TIME})",
            PYTHONPATH=release_directory,
            CHAT_HELP=upgrade_app.write_help_articles(deployment.directory),
            CHAT_HELPDESK_LIMIT=HELPDESK_LIMIT,
            **upgrade_app.SETTINGS,
        )
        recorder = Recorder(deployment, server)
        {"001": record_format_001, "008": record_format_008}[format_number](recorder)

        dump = {"time": recorder.call_control("freeze")["time"]}
        time.sleep(3)  # Lets the background jobs finish what was due.
        dump |= {"conversations": recorder.conversations, "credentials": recorder.credentials}
        dump["tables"] = dumps.read_tables(deployment.engine)
        if format_number == "008":
            assert_complete(dump["tables"])
            # Record this mail first: once the customer has seen the reply, it is not sent.
            recorder.advance_clock(35)
            recorder.wait_for_attempt("mailer", "untried-reply@example.com")
            recorder.call_control("freeze", timestamp=dump["time"])
        dump["expected"] = capture_expected(recorder, format_number)
        assert deployment.claude.rejections == []
        dumps.write_dump(format_number, dump)


if __name__ == "__main__":
    main()
