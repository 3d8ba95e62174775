"""`chatapp conversations`, on the database of running servers."""

import json
import secrets
from functools import partial

import pytest

from chatapp.testing import Finish, Wait
from tests.support.api_client import ApiClient, ApiError
from tests.support.app import sign_identity
from tests.support.processes import SHARED_SETTINGS


@pytest.fixture
def customer_id():
    """A new ID for each test, because the cluster's database outlives the test."""
    return f"ada-{secrets.token_hex(4)}"


@pytest.fixture
def clients(cluster, customer_id):
    """Two answered conversations of `customer_id`, and then one of another customer."""
    server, secret = cluster.servers[0], SHARED_SETTINGS["CHAT_IDENTITY_SECRET"]
    clients = [
        ApiClient(server, identity=sign_identity(secret, sub=subject, email=None))
        for subject in (customer_id, customer_id, f"{customer_id}-other")
    ]
    for client in clients:
        cluster.claude.reply("Héllo \x1b[2J", Finish(input_tokens=5, output_tokens=2))
        client.send_message(server, f"This is {client.conversation_id}").read_to_end()
    return clients


@pytest.fixture
def run_command(cluster):
    return partial(cluster.run_cli, "conversations", ANTHROPIC_API_KEY=None)


def test_list_sorts_newest_first(clients, customer_id, run_command):
    first, second, other = (client.conversation_id for client in clients)
    rows = [line.split() for line in run_command("list", "--customer", customer_id).splitlines()]
    assert [(row[0], *row[3:]) for row in rows] == [
        (second, "1", f"customer:{customer_id}"),
        (first, "1", f"customer:{customer_id}"),
    ]
    assert run_command("list", "--limit", "1").startswith(other)


def test_show_prints_transcript_without_control_characters(clients, customer_id, run_command):
    conversation_id = clients[0].conversation_id
    expected = f"Customer:\n  This is {conversation_id}\n\nAssistant:\n  Héllo �[2J"
    assert expected in run_command("show", conversation_id)
    assert run_command("show", "--customer", customer_id).count("Customer:") == 2


def test_export_matches_json_api(cluster, clients, customer_id, run_command):
    output = run_command("export", "--customer", customer_id)
    records = [json.loads(line) for line in output.splitlines()]
    expected = [client.get_messages(cluster.servers[0]) for client in (clients[1], clients[0])]
    assert [record["messages"] for record in records] == expected
    assert [usage["output"] for usage in records[0]["usage"].values()] == [2]


def test_delete_requires_selection(run_command):
    assert "Give a conversation's id" in run_command("delete", exit_code=2)


def test_delete_by_customer_keeps_other_customers(cluster, clients, customer_id, run_command):
    deleted_id = clients[0].conversation_id
    assert run_command("delete", "--customer", customer_id) == "Deleted 2 conversations.\n"
    assert "There is no conversation" in run_command("show", deleted_id, exit_code=1)
    assert deleted_id not in str(cluster.dump_messages())
    assert len(clients[2].get_messages(cluster.servers[0])) == 2


def test_delete_cancels_running_answer(cluster, gate, run_command):
    server, other_server = cluster.servers
    cluster.claude.reply("Forget this", Wait(gate))
    client = ApiClient(server)
    local_stream = client.send_message(server).read_until("Forget this")
    remote_stream = client.subscribe(other_server).read_until("Forget this")
    assert run_command("delete", client.conversation_id) == "Deleted 1 conversation.\n"
    assert local_stream.read_to_end().error and remote_stream.read_to_end().error
    assert cluster.claude.requests[0].disconnected.wait(20)
    assert "Forget this" not in str(cluster.dump_messages())
    with pytest.raises(ApiError, match="not_found"):
        client.get_messages(other_server)
