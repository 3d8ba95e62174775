import re

import pytest
from shop import Product, User, create_app, db
from werkzeug.security import generate_password_hash

from chatapp.client import read_agent_stream
from chatapp.testing import FakeClaude, ToolCall


@pytest.fixture
def claude():
    with FakeClaude() as fake:
        yield fake


@pytest.fixture
def app(claude, tmp_path):
    url = f"sqlite:///{tmp_path}/shop.db"
    urls = {"SQLALCHEMY_DATABASE_URI": url, "CHAT_DATABASE_URL": url}
    app = create_app(SECRET_KEY="for tests", **urls, **claude.settings)
    with app.app_context():
        db.session.add(User(email="sam@example.com", password_hash=generate_password_hash("pw")))
        db.session.add(Product(sku="MUG", quantity=3))
        db.session.commit()
    yield app
    app.extensions["chatapp"].close()


@pytest.fixture
def client(app):
    client = app.test_client()
    form = {"email": "sam@example.com", "password": "pw"}
    assert (
        client.post("/login", data=form).status_code == 400
    )  # The shop's forms keep CSRF protection.
    form["csrf_token"] = re.search(r'csrf_token" value="(.+?)"', client.get("/").text)[1]
    client.post("/login", data=form)
    return client


def create_conversation(client):
    """Create a conversation, and return its path in the JSON API."""
    path = "/help/chat/api/conversations"
    return f"{path}/{client.post(path, json={}).json['id']}"


def test_stock_is_rendered_on_card(claude, client):
    claude.reply(ToolCall("check_stock", {"sku": "MUG"}))
    claude.reply("We have some.")
    path = create_conversation(client)
    response = client.post(f"{path}/messages", json={"text": "Mugs?"})
    assert read_agent_stream(response.iter_encoded()).done
    assert "3 left" in client.get("/help/chat/").text


def test_unsubscribe_requires_approval(claude, app, client):
    def is_subscribed():
        with app.app_context():
            return db.session.get_one(User, 1).is_subscribed

    claude.reply(ToolCall("unsubscribe", id="call"))
    claude.reply("Done.")
    path = create_conversation(client)
    turn = read_agent_stream(
        client.post(f"{path}/messages", json={"text": "Stop it"}).iter_encoded()
    )
    assert turn.awaiting == "approval" and is_subscribed()
    turn = read_agent_stream(
        client.post(f"{path}/resume", json={"approved": ["call"]}).iter_encoded()
    )
    assert turn.assistant_text == "Done." and not is_subscribed()
