"""Health checks, metrics and logs of running servers."""

from concurrent.futures import ThreadPoolExecutor

from chatapp.testing import Fail, Finish, ToolCall, Wait
from tests.support.api_client import ApiClient, http_client
from tests.support.waiting import wait_until


def test_concurrent_health_checks_succeed(cluster):
    paths = ["/healthz", "/chat/healthz", "/chat/readyz"] + ["/readyz"] * 40
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(cluster.servers[0].get_status, paths)) == {200}


def test_metrics_require_token(cluster):
    url = f"{cluster.servers[0].origin}/metrics"
    for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}:
        response = http_client.get(url, headers=headers)
        assert response.status_code == 401 and "chat_" not in response.text


def test_metrics_are_summed_over_workers(cluster, gate):
    claude, (server, other_server) = cluster.claude, cluster.servers
    wait_until(lambda: server.get_metrics()["chat_open_streams"] == 0, 40)
    metrics_before = server.get_metrics()
    claude.reply(ToolCall("check_stock", {"sku": "a"}), Finish(input_tokens=100, output_tokens=10))
    claude.reply("Three left.", Finish(input_tokens=200, output_tokens=20, cache_read=50))
    assert ApiClient(server).send_message(server).read_to_end().done
    claude.reply("So far", Wait(gate), Finish(input_tokens=400, output_tokens=40))
    client = ApiClient(other_server)
    streams = client.send_message(other_server), client.subscribe(server), client.subscribe(server)
    wait_until(lambda: other_server.get_metrics()["chat_open_streams"] == 3)
    gate.set()
    assert all(stream.read_to_end().done for stream in streams)
    wait_until(lambda: other_server.get_metrics()["chat_open_streams"] == 0)

    assert server.get_metrics() == other_server.get_metrics()
    deltas = server.get_metrics() - metrics_before
    assert deltas["chat_first_text_seconds_sum"] > 0
    assert {name: deltas[name] for name in deltas if "_total" in name or "_count" in name} == {
        "chat_answers_total done": 2,
        "chat_first_text_seconds_count": 2,
        "chat_tokens_total input": 700,
        "chat_tokens_total output": 70,
        "chat_tokens_total cache_read": 50,
        "chat_tool_calls_total ok check_stock": 1,
    }


def test_logs_contain_ids_but_no_private_data(cluster):
    server = cluster.servers[0]
    client = ApiClient(server)
    cluster.claude.reply("Private preamble", ToolCall("check_stock", {"sku": "private-argument"}))
    cluster.claude.reply("Private answer", Fail())
    assert client.send_message(server, "Private question").read_to_end().error
    prefix = f"conversation={client.conversation_id} answer={client.get_messages(server)[1]['id']}"
    assert f"{prefix} outcome=failed" in server.log
    assert f"{prefix} The stream reported overloaded_error" in server.log
    ip_address = client.headers["X-Forwarded-For"]
    for secret in "private", client.token, cluster.settings["ANTHROPIC_API_KEY"], ip_address:
        assert secret.lower() not in server.log.lower()
