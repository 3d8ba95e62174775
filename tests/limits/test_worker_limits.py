"""The capacity of one worker, and the limits that all workers share."""

import pytest

from chatapp.testing import Finish, Wait
from tests.support.api_client import ApiClient, ApiError, generate_ip_address
from tests.support.processes import SHARED_SETTINGS

AT_CAPACITY = 503, "at_capacity", "We’re very busy right now. Please try again in a minute."
RATE_LIMITED = (
    429,
    "rate_limited",
    "You’ve reached the hourly limit. Please come back in 60 minutes.",
)


def catch_error(send_request, *arguments):
    """Return the status, code and message of the expected error, which must have Retry-After."""
    with pytest.raises(ApiError) as exc_info:
        send_request(*arguments)
    error = exc_info.value
    assert int(error.headers["Retry-After"]) > 0
    return error.status, error.code, error.message


def test_full_worker_rejects_messages_but_serves_stop_and_probes(sqlite_deployment, claude, gate):
    server = sqlite_deployment.start_server("--worker-connections", "10")
    *clients, rejected_client = (ApiClient(server) for _ in range(5))
    for _ in clients:
        claude.reply("So far", Wait(gate))
    streams = [client.send_message(server).read_until("So far") for client in clients]
    assert catch_error(rejected_client.send_message, server) == AT_CAPACITY
    streams += [clients[index].subscribe(server) for index in (0, 0, 2, 3)]
    assert catch_error(clients[0].subscribe, server) == AT_CAPACITY
    assert (server.get_status("/healthz"), server.get_status("/readyz")) == (200, 200)

    # Subscribers alone can fill a worker, and a new message would add one.
    clients[1].stop_answer(server)
    assert streams[1].read_to_end().stopped
    streams.append(clients[0].subscribe(server))
    assert catch_error(rejected_client.send_message, server) == AT_CAPACITY
    assert rejected_client.get_messages(server) == []

    clients[0].stop_answer(server)
    assert streams[0].read_to_end().stopped and streams[-1].read_to_end().stopped
    claude.reply("Accepted.")
    assert rejected_client.send_message(server).read_to_end().done


def test_visitor_and_address_limits_are_shared_by_workers(cluster):
    server, other_server = cluster.servers
    ip_address = generate_ip_address()
    client, second_client = ApiClient(server, ip_address), ApiClient(other_server, ip_address)
    cluster.claude.script = lambda _: ["Yes."]
    for index in range(SHARED_SETTINGS["CHAT_VISITOR_LIMIT"]):
        send_request = client.retry_answer if index > 2 else client.send_message
        assert send_request(cluster.servers[index % 2]).read_to_end().done
    assert catch_error(client.send_message, server) == RATE_LIMITED
    assert catch_error(client.retry_answer, other_server) == RATE_LIMITED
    assert second_client.send_message(server).read_to_end().done
    assert second_client.send_message(other_server).read_to_end().done
    assert catch_error(second_client.send_message, server) == RATE_LIMITED
    assert ApiClient(server).send_message(server).read_to_end().done


def test_conversation_limit_is_separate_from_message_limit(cluster):
    ip_address = generate_ip_address()
    clients = [
        ApiClient(cluster.servers[index % 2], ip_address)
        for index in range(SHARED_SETTINGS["CHAT_CONVERSATION_LIMIT"])
    ]
    assert catch_error(ApiClient, cluster.servers[0], ip_address)[1] == "rate_limited"
    cluster.claude.reply("Yes.")
    assert clients[0].send_message(cluster.servers[1]).read_to_end().done


def test_daily_budget_is_shared_by_workers_with_a_tenth_per_address(cluster):
    claude, (server, other_server) = cluster.claude, cluster.servers
    client, other_client = ApiClient(server), ApiClient(server)
    try:
        claude.reply("Yes.", Finish(cache_read=8_000_000))
        claude.reply("Yes.", Finish(input_tokens=100_000))
        assert client.send_message(server).read_to_end().done
        assert client.send_message(other_server).read_to_end().done
        status, code, message = catch_error(client.send_message, server)
        assert (status, code) == (429, "budget_spent") and "come back in" in message
        claude.reply("Yes.", Finish(input_tokens=4_500_000))
        assert other_client.send_message(server).read_to_end().done
        assert catch_error(ApiClient(other_server).send_message, other_server)[1] == "budget_spent"
    finally:
        cluster.expire_daily_budget()
    claude.reply("A new day.")
    assert client.send_message(other_server).read_to_end().done
