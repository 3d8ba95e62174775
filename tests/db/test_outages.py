"""Running servers whose database is locked, full, missing, stopped or unresponsive."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatapp.testing import Wait
from tests.support.api_client import ApiClient, ApiError
from tests.support.processes import Deployment
from tests.support.services import Postgres
from tests.support.waiting import wait_until
from tests.tools.test_blocking import AT_FULL_LENGTH

SHORT_LEASE_APP = "tests.tools.blocking_app:app"


@pytest.fixture
def private_postgres():
    """A PostgreSQL server that the test may stop or suspend."""
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def postgres_deployment(tmp_path, private_postgres, claude):
    with Deployment(tmp_path, private_postgres.create_database(), claude) as deployment:
        yield deployment
        deployment.assert_no_errors()


def assert_unavailable(send_request, server):
    with pytest.raises(ApiError) as exc_info:
        send_request(server)
    error = exc_info.value
    assert (error.status, error.code) == (503, "unavailable")
    assert "can’t reach its database" in error.message and error.headers["Retry-After"]


def test_locked_database_rejects_messages_without_blocking_worker(cluster, gate):
    server, other_server = cluster.servers
    client, stop_client, rejected_client = (ApiClient(server) for _ in range(3))
    cluster.claude.reply("Before. ", Wait(gate), "During.")
    stream = client.send_message(server).read_until("Before. ")
    cluster.claude.reply("So far", Wait(threading.Event()))
    stop_client.send_message(server).read_until("So far").close()

    with cluster.lock_database(), ThreadPoolExecutor() as pool:
        send_future = pool.submit(assert_unavailable, rejected_client.send_message, server)
        readiness_future = pool.submit(server.get_status, "/readyz")
        stop_future = pool.submit(stop_client.stop_answer, server)
        gate.set()
        stream.read_until("During.")
        assert server.get_status("/healthz") == 200
        assert cluster.claude.requests[1].disconnected.wait(20)
        assert not send_future.done()
        send_future.result()
        stop_future.result()
        assert readiness_future.result() == 503

    assert stream.read_to_end().done
    assert client.get_last_answer(other_server) == ("done", "Before. During.")
    assert stop_client.get_last_answer(other_server) == ("stopped", "So far")
    assert rejected_client.get_messages(other_server) == []
    assert server.get_status("/readyz") == 200
    assert "The database is unavailable" in server.log


def test_full_disk_loses_no_acknowledged_data(sqlite_deployment, claude, gate):
    server = sqlite_deployment.start_server()
    client, rejected_client = ApiClient(server), ApiClient(server)
    claude.reply("Before. ", Wait(gate), "During.")
    stream = client.send_message(server).read_until("Before. ")
    wait_until(lambda: client.get_last_answer(server) == ("streaming", "Before. "))

    [worker] = server.workers
    original_limit = worker.rlimit(resource.RLIMIT_FSIZE)
    with sqlite_deployment.lock_database():
        wal_size = (sqlite_deployment.directory / "chat.db-wal").stat().st_size
        worker.rlimit(resource.RLIMIT_FSIZE, (wal_size, resource.RLIM_INFINITY))
    gate.set()
    stream.read_until("During.")
    assert_unavailable(rejected_client.send_message, server)
    assert (server.get_status("/healthz"), server.get_status("/readyz")) == (200, 503)
    assert client.get_last_answer(server) == ("streaming", "Before. ")
    assert "The database is unavailable (disk I/O error" in server.log

    worker.rlimit(resource.RLIMIT_FSIZE, original_limit)
    assert stream.read_to_end().done
    assert client.get_last_answer(server) == ("done", "Before. During.")
    claude.reply("Accepted.")
    assert rejected_client.send_message(server).read_to_end().done
    assert sqlite_deployment.execute_sql("PRAGMA integrity_check") == [("ok",)]


def test_messages_are_rejected_while_sqlite_file_is_missing(sqlite_deployment, claude):
    server = sqlite_deployment.start_server()
    client, path = ApiClient(server), sqlite_deployment.directory / "chat.db"
    moved_path = path.rename(path.with_name("moved"))
    assert_unavailable(client.send_message, server)
    assert server.get_status("/readyz") == 503 and not path.exists()
    assert "chat.db was removed or replaced" in server.log

    moved_path.rename(path)
    claude.reply("Accepted.")
    assert client.send_message(server).read_to_end().done


def test_server_starts_before_postgresql(postgres_deployment, private_postgres, claude):
    private_postgres.stop()
    server = postgres_deployment.start_server()
    assert server.get_status("/readyz") == 503
    assert_unavailable(ApiClient, server)
    wait_until(lambda: "Check it and CHAT_DATABASE_URL" in server.log)
    private_postgres.start()
    claude.reply("Accepted.")
    assert ApiClient(server).send_message(server).read_to_end().done


def test_answer_survives_short_postgresql_outage(
    postgres_deployment, private_postgres, claude, gate
):
    server, other_server = postgres_deployment.start_servers(2)
    client = ApiClient(server)
    claude.reply("Before. ", Wait(gate), "During.")
    local_stream = client.send_message(server).read_until("Before. ")
    remote_stream = client.subscribe(other_server).read_until("Before. ")
    private_postgres.stop()
    gate.set()
    local_stream.read_until("During.")
    private_postgres.start()
    for stream in local_stream, remote_stream:
        assert stream.read_to_end().done and stream.turn.assistant_text == "Before. During."


def test_long_postgresql_outage_ends_answer_with_retryable_error(
    postgres_deployment, private_postgres, claude
):
    server, other_server = postgres_deployment.start_servers(2)
    client = ApiClient(server)
    claude.reply("So far", Wait(threading.Event()))
    local_stream = client.send_message(server).read_until("So far")
    remote_stream = client.subscribe(other_server).read_until("So far")
    private_postgres.stop()
    assert_unavailable(client.get_messages, other_server)
    for stream in local_stream, remote_stream:
        assert stream.read_to_end().error["retryable"]
    assert claude.requests[-1].disconnected.wait(20)
    assert server.get_status("/healthz") == 200
    private_postgres.start()
    wait_until(lambda: client.get_last_answer(other_server) == ("error", "So far"))
    claude.reply("The whole answer.")
    assert client.retry_answer(other_server).read_to_end().done


def test_timeouts_still_apply_while_postgresql_is_unresponsive(
    postgres_deployment, private_postgres, claude
):
    server = postgres_deployment.start_server(
        app=SHORT_LEASE_APP, CHAT_ANSWER_SECONDS=2, AT_FULL_LENGTH=AT_FULL_LENGTH
    )
    client, *rejected_clients = (ApiClient(server) for _ in range(6))
    claude.reply("So far", Wait(threading.Event()))
    stream = client.send_message(server).read_until("So far")

    with ThreadPoolExecutor(6) as pool, private_postgres.suspend():
        readiness_future = pool.submit(server.get_status, "/readyz")
        send_futures = [
            pool.submit(assert_unavailable, rejected_client.send_message, server)
            for rejected_client in rejected_clients
        ]
        for future in send_futures:
            future.result()
        assert (readiness_future.result(), server.get_status("/healthz")) == (503, 200)
        assert claude.requests[0].disconnected.wait(20)

    assert stream.read_to_end().error["retryable"]
    wait_until(lambda: "outcome=timeout" in server.log)
    assert client.get_last_answer(server) == ("error", "So far")
    claude.reply("Accepted.")
    assert rejected_clients[0].send_message(server).read_to_end().done
    # The log is throttled, so it names whichever of the three timeouts expired first.
    causes = "no response within", "connection timeout expired", "no transaction finished"
    assert any(f"The database is unavailable ({cause}" in server.log for cause in causes)
