"""Links to the store's pages, followed from a standalone chat's own page."""

import pytest

from chatapp.server.standalone import create_app
from tests.shop.help.support import write_files


@pytest.fixture
def create_client(create_harness, tmp_path):
    directory = write_files(tmp_path / "help", {"ski.md": "---\nurl: /pages/ski\n---\nWax them."})
    return lambda **settings: create_harness(
        create_app, CHAT_HELP=directory, **settings
    ).app.test_client()


def test_store_path_redirects_to_the_first_other_allowed_origin(create_client):
    client = create_client(CHAT_ALLOWED_ORIGINS="http://localhost,https://shop.example")
    headers = {"Accept": "text/html,*/*;q=0.8"}
    assert client.get("/pages/ski").location == "https://shop.example/pages/ski"
    assert client.get("/a%20b?c=1", headers=headers).location == "https://shop.example/a%20b?c=1"
    assert client.get("/chat/missing", headers=headers).status_code == 404
    assert client.get("/missing").status_code == 404


def test_article_url_redirects_to_the_hosted_copy_if_no_store_is_known(create_client):
    client = create_client()
    assert "Wax them." in client.get("/pages/ski", follow_redirects=True).text
    assert client.get("/pages/other", headers={"Accept": "text/html"}).status_code == 404
