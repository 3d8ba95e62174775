"""Workers forked from a master that has loaded the app."""

from chatapp.testing import ToolCall, Wait
from tests.support.api_client import ApiClient, get_pending_call_id
from tests.support.waiting import wait_until


def test_preloaded_workers_share_port_but_no_database_connection(deployment, claude, gate):
    server = deployment.start_server("--preload", "--workers", "4")
    wait_until(lambda: len(server.workers) == 4)
    claude.reply("Shall I? ", Wait(gate), ToolCall("cancel_order", {"order_id": "1042"}))
    claude.reply("Cancelled.")
    client = ApiClient(server)
    streams = [client.send_message(server)]

    def has_client(worker):
        return any(
            connection.raddr and connection.laddr.port == server.port
            for connection in worker.net_connections()
        )

    while sum(map(has_client, server.workers)) < 3:
        streams.append(client.subscribe(server).read_until("Shall I? "))
    gate.set()
    [call_id] = {get_pending_call_id(stream.read_to_end()) for stream in streams}
    assert client.resume_answer(server, approved=[call_id]).read_to_end().done
    assert client.get_last_answer(server) == ("done", "Shall I? Cancelled.")

    # SQLite's locks do not survive a fork, and a PostgreSQL socket cannot be shared.
    master = server.workers[0].parent()
    assert not [file for file in master.open_files() if "chat.db" in file.path]
    assert not [connection for connection in master.net_connections() if connection.raddr]
