"""The gunicorn configuration and the chat leave the host's libraries unpatched."""

from tests.support.api_client import http_client

HOST_APP = """
import _sqlite3
import sqlite3

from tests.support.shop import create_app

app = create_app()


@app.get("/sqlite3")
def inspect_sqlite3():
    connection = sqlite3.connect("shop.db")
    return {
        "connect": sqlite3.connect is sqlite3.dbapi2.connect is _sqlite3.connect,
        "connection": type(connection) is _sqlite3.Connection,
        "cursor": type(connection.cursor()) is _sqlite3.Cursor,
    }
"""


def test_host_sqlite3_is_unpatched(sqlite_deployment):
    (sqlite_deployment.directory / "host.py").write_text(HOST_APP)
    server = sqlite_deployment.start_server(app="host:app")
    is_original = http_client.get(f"{server.origin}/sqlite3").json()
    assert is_original == {"connect": True, "connection": True, "cursor": True}
