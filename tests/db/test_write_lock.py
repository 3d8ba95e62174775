"""SQLite has one write lock, so a greenlet must not yield while it holds it."""

from concurrent.futures import ThreadPoolExecutor

from chatapp.testing import Text
from tests.support.api_client import ApiClient, http_client
from tests.support.instrumented_shop import SWITCH_LOG_MESSAGE

APP = "tests.support.instrumented_shop:create_app_with_switch_tracing()"


def test_busy_worker_never_yields_in_write_transaction(sqlite_deployment, claude):
    server = sqlite_deployment.start_server(app=APP)
    claude.script = lambda _: [Text("word " * 100, pace=0.005)]

    def run_conversation(_):
        client = ApiClient(server)
        return all(client.send_message(server).read_to_end().done for _ in range(2))

    with ThreadPoolExecutor(20) as pool:
        assert all(pool.map(run_conversation, range(20)))
    assert SWITCH_LOG_MESSAGE not in server.log
    http_client.post(f"{server.origin}/sleep-in-transaction")
    assert server.log.count(SWITCH_LOG_MESSAGE) == 1
    sqlite_deployment.servers.remove(server)  # Or assert_no_errors() would report that traceback.
