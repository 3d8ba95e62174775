"""A subscriber that stops reading its socket."""

import socket

from chatapp.testing import Finish, Text, Wait
from tests.support.api_client import ApiClient
from tests.support.waiting import wait_until

APP = "tests.support.instrumented_shop:create_app_with_short_socket_timeouts()"


def test_stalled_subscriber_is_disconnected_without_blocking_others(
    sqlite_deployment, claude, gate
):
    server = sqlite_deployment.start_server(app=APP)
    [worker] = server.workers
    text = "More than the kernel will buffer. " * 200_000
    claude.reply(Text(text, size=100_000), "The end.", Wait(gate), Finish(output_tokens=1))
    client = ApiClient(server)
    stream = client.send_message(server)
    with socket.socket() as stalled_socket:
        stalled_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled_socket.connect(("127.0.0.1", server.port))
        stalled_socket.sendall(
            f"GET /chat/api{client.path}/stream HTTP/1.1\r\nHost: chat\r\n"
            f"Authorization: Bearer {client.token}\r\n\r\n".encode()
        )
        assert stalled_socket.recv(12) == b"HTTP/1.1 200"
        assert stream.read_until("The end.").turn.assistant_text == text + "The end."
        peer = stalled_socket.getsockname()
        wait_until(lambda: all(connection.raddr != peer for connection in worker.net_connections()))
    wait_until(lambda: server.get_metrics()["chat_open_streams"] == 1)
    gate.set()
    assert stream.read_to_end().done
