"""The chat behind nginx, with a bare `proxy_pass` and with the documented configuration."""

import re
from contextlib import suppress

import pytest

from chatapp.client import ChatClient
from chatapp.testing import Wait
from tests.support.api_client import ApiClient, ApiError, http_client
from tests.support.images import create_phone_photo, get_request_images
from tests.support.processes import PROJECT_ROOT, Deployment
from tests.support.services import run_nginx

MANUAL = (PROJECT_ROOT / "docs/operations.md").read_text()

on_sqlite_cluster = pytest.mark.parametrize("cluster", ["sqlite"], indirect=True)


@pytest.fixture
def nginx(cluster, tmp_path):
    with run_nginx(tmp_path, cluster.servers[0]) as proxy:
        yield proxy


@pytest.fixture
def documented_nginx(cluster, tmp_path):
    with run_documented_nginx(tmp_path, cluster.servers[0]) as proxy:
        yield proxy


def run_documented_nginx(directory, server, extra_directives=""):
    directives = re.search(r"ssl_certificate_key .*?;(.*?)\n}\n```", MANUAL, re.S)[1]
    directives = directives.replace("http://127.0.0.1:8000", server.origin)
    return run_nginx(directory, server, directives + extra_directives)


@on_sqlite_cluster
def test_json_and_gzipped_html_streams_are_not_buffered(cluster, nginx, gate):
    # The model waits until the early words have been read, so buffering would deadlock.
    cluster.claude.reply("Early words. ", Wait(gate), "Late words.")
    client = ApiClient(nginx)
    json_stream = client.send_message(nginx).read_until("Early words. ")
    headers = client.headers | {"Accept-Encoding": "gzip", "Chat-Seen": "0"}
    with http_client.stream("GET", f"{nginx.url}/news", headers=headers) as html_stream:
        assert html_stream.headers["Content-Encoding"] == "gzip"
        lines = html_stream.iter_lines()
        assert any("Early words." in line for line in lines)
        gate.set()
        remaining_html = "\n".join(lines)
    assert "Late" in remaining_html and "event: done" in remaining_html
    assert json_stream.read_to_end().done


@on_sqlite_cluster
def test_client_disconnect_cancels_model_request(cluster, nginx, gate):
    cluster.claude.reply("So far", Wait(gate))
    client = ApiClient(nginx)
    client.send_message(nginx, resumable=False).read_until("So far").close()
    assert client.subscribe(nginx).read_to_end().stopped
    assert cluster.claude.requests[0].disconnected.wait(20)


@on_sqlite_cluster
def test_documented_config_accepts_four_phone_photos(cluster, documented_nginx):
    photos = [create_phone_photo()] * 4
    assert 7_500_000 < len(photos[0]) < 9_000_000
    cluster.claude.reply("As JSON.")
    with ChatClient(documented_nginx.url) as client:
        assert client.send(client.start(), "Look", photos=photos).done

    cluster.claude.reply("As a form.")
    headers = ApiClient(documented_nginx).headers | {"Chat-Seen": "0"}
    files = [("photos", ("photo.jpg", photo)) for photo in photos]
    response = http_client.post(f"{documented_nginx.url}/ask", files=files, headers=headers)
    assert "event: done" in response.text
    assert [len(get_request_images(request)) for request in cluster.claude.requests] == [4, 4]


@on_sqlite_cluster
def test_documented_config_keeps_body_limit_on_other_routes(documented_nginx):
    headers = ApiClient(documented_nginx).headers | {"Chat-Seen": "0"}
    url = f"{documented_nginx.url}/person"
    response = http_client.post(url, content=bytes(1_100_000), headers=headers)
    assert response.status_code == 413 and "nginx" in response.text


def send_messages(deployment, proxy, forwarded_for_headers):
    """Send one message for each header, each as a new visitor. Return how many were accepted."""
    accepted_count = 0
    for header in forwarded_for_headers:
        deployment.claude.reply("Hello.")
        with suppress(ApiError):
            accepted_count += ApiClient(proxy, header).send_message(proxy).read_to_end().done
    return accepted_count


@pytest.fixture(scope="module")
def default_deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("default")) as deployment:
        deployment.start_server(CHAT_TRUSTED_PROXIES="", CHAT_ADDRESS_LIMIT=2)
        yield deployment


def test_documented_config_discards_client_forwarded_for(default_deployment, tmp_path):
    with run_documented_nginx(tmp_path, default_deployment.servers[0]) as proxy:
        headers = [f"203.0.113.{index}" for index in range(4)]
        assert send_messages(default_deployment, proxy, headers) == 2


def test_documented_http_balancer_config_uses_appended_address(default_deployment, tmp_path):
    directives = re.search(r"set_real_ip_from .*\nreal_ip_header X-Forwarded-For;", MANUAL)[0]
    directives = directives.replace("10.0.0.0/24", "127.0.0.1")
    with run_documented_nginx(tmp_path, default_deployment.servers[0], directives) as proxy:
        for customer_ip in "198.51.100.1", "192.168.0.7":
            headers = [f"203.0.113.{index}, {customer_ip}" for index in range(3)]
            assert send_messages(default_deployment, proxy, headers) == 2
