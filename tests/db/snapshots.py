"""What a release shows through its public interfaces, in a form that another can be compared with.

Each `capture_*` function takes an `httpx2.Client` whose base URL is the chat's.
`conversations` maps a name to a conversation's `id` and its owner's `token`.
"""

import json
import re
from hashlib import sha256

from bs4 import BeautifulSoup
from prometheus_client.parser import text_string_to_metric_families

from tests.db.upgrade_app import SETTINGS
from tests.support.app import build_bearer_header

INBOX_QUERIES = (
    "",
    "only=waiting",
    "only=unhelpful",
    "only=failed",
    "q=cancelled",
    "q=tent",
    "q=1042",
    "q=語",
    "q=replacement",
    "q=ada@example.com",
    "q=failed-request@example.com",
    "q=tent&to=2026-06-15",
    "from=2026-06-16",
)
STAFF_PATHS = ("", "overview", "activity", "help", "data?email=delivered-request@example.com")
COMMANDS = ("staff list", "outbox list", "usage", "conversations list")
# The tests of takeovers and recovery cover these. Their streams would not end, or have effects.
UNSTREAMED = ("running", "taken_over", "handed_back", "staff_left", "reply_")


def fetch(http, path, token=None, **headers):
    headers |= build_bearer_header(token) if token else {}
    return http.get(path, headers=headers).raise_for_status()


def extract_text(html):
    """Return the non-blank text nodes of the page `html`, in order."""
    return list(BeautifulSoup(html, "lxml").body.stripped_strings)


def parse_events(text):
    """Return the SSE events in `text` as [name, id, data]."""
    events = re.findall(r"^event: (.*)\nid: (.*)\ndata: (.*)$", text, re.MULTILINE)
    return [[name, event_id, json.loads(data)] for name, event_id, data in events]


def capture_conversations(http, conversations):
    return {
        name: fetch(http, f"api/conversations/{entry['id']}", entry["token"]).json()
        for name, entry in conversations.items()
    }


def capture_streams(http, conversations):
    """Return each latest answer's events. Those with a `last_event_id` resume from it."""
    streams = {}
    for name, entry in conversations.items():
        if not name.startswith(UNSTREAMED):
            headers = {"Last-Event-ID": entry["last_event_id"]} if "last_event_id" in entry else {}
            path = f"api/conversations/{entry['id']}/stream"
            streams[name] = parse_events(fetch(http, path, entry["token"], **headers).text)
    return streams


def capture_metrics(http):
    """Return the samples that come from stored counters."""
    text = fetch(http, "metrics", SETTINGS["CHAT_METRICS_TOKEN"]).text
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name != "chat_open_streams"
    }


def capture_photos(http, conversations):
    """Return the SHA-256 of each photo, by ID."""
    return {
        part["id"]: sha256(
            fetch(http, f"api/photos/{part['id']}", conversations[name]["token"]).content
        ).hexdigest()
        for name, conversation in capture_conversations(http, conversations).items()
        for message in conversation["messages"]
        for part in message["parts"]
        if part["type"] == "photo"
    }


def capture_customer_pages(http, conversations):
    return {
        name: extract_text(fetch(http, "", entry["token"]).text)
        for name, entry in conversations.items()
    }


def capture_staff_pages(http, conversations, cookie):
    paths = {f"/{path}": path for path in STAFF_PATHS}
    paths |= {name: f"c/{entry['id']}" for name, entry in conversations.items()}
    return {
        name: extract_text(fetch(http, f"staff/{path}", Cookie=cookie).text)
        for name, path in paths.items()
    }


def capture_inbox(http, conversations, cookie):
    """Return the names of the conversations that each of `INBOX_QUERIES` lists, in order."""
    names = {entry["id"]: name for name, entry in conversations.items()}
    results = {}
    for query in INBOX_QUERIES:
        html = fetch(http, f"staff/?{query}", Cookie=cookie).text
        ids = re.findall(r'href="/chat/staff/c/(\w+)"', html)
        results[query] = [names.get(conversation_id, conversation_id) for conversation_id in ids]
    return results


def capture_commands(run_cli):
    """Return the lines that each of `COMMANDS` prints. `run_cli` returns a command's output."""
    return {command: run_cli(*command.split()).splitlines() for command in COMMANDS}


def capture_export(run_cli):
    """Return the export by conversation ID, without `messages` and the unstable `log`."""
    output = run_cli("conversations", "export", "--from", "2026-01-01")
    records = [json.loads(line) for line in output.split("\n") if line]
    return {
        record["id"]: {key: record[key] for key in record if key not in ("id", "messages", "log")}
        for record in records
    }
