"""Request bodies with `Transfer-Encoding: chunked`, which only a real server decodes."""

from chatapp.settings import Settings
from tests.support.api_client import ApiClient, http_client

MAX_REQUEST_BYTES = Settings.model_fields["request_bytes"].default


def post_chunks(url, *chunks, headers=None):
    return http_client.post(url, content=iter(chunks), headers=headers)


def post_message_chunks(server, *chunks):
    client = ApiClient(server)
    return post_chunks(f"{server.url}/api{client.path}/messages", *chunks, headers=client.headers)


def test_chunked_body_is_accepted(cluster):
    assert post_chunks(f"{cluster.servers[0].url}/api/visitors", b"{", b"}").status_code == 200


def test_oversized_chunked_body_is_rejected_instead_of_truncated(cluster):
    url = f"{cluster.servers[0].url}/api/visitors"
    response = post_chunks(url, b"{}", b" " * (MAX_REQUEST_BYTES - 1))
    assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


def test_chunked_message_is_read_completely(cluster):
    cluster.claude.reply("Yes.")
    assert "event: complete" in post_message_chunks(cluster.servers[0], b'{"text":', b'"Hi"}').text


def test_chunked_message_does_not_get_photo_size_limit(cluster):
    response = post_message_chunks(cluster.servers[0], b'{"text":"Hi"}', b" " * 10**6)
    assert response.json()["error"]["code"] == "too_large"
