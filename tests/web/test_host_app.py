"""Mounting the chat in a host app that has its own routes, handlers and templates."""

import re

import pytest
from flask import Flask
from jinja2 import StrictUndefined

HOST_BASE_TEMPLATE = (
    "<nav>{{ current_user.name }}</nav>{% block head %}{% endblock %}{% block body %}{% endblock %}"
)
LAYOUT_TEMPLATE = (
    '{% extends "site.html" %}{% block head %}{{ chat_head }}{% endblock %}'
    "{% block body %}{{ settings }}{{ chat_body }}{% endblock %}"
)


@pytest.mark.parametrize("url_prefix", ["/", "/help/chat/"])
def test_chat_is_isolated_from_host_configuration(chat, create_harness, tmp_path, url_prefix):
    def create_app():
        app = Flask("host", instance_path=str(tmp_path))
        app.jinja_options = {"undefined": StrictUndefined, "variable_start_string": "[["}
        app.register_error_handler(413, lambda error: ("The host's own page", 413))
        app.add_url_rule("/assets/<path:name>", "asset", lambda name: name)
        chat.init_app(app, url_prefix)
        return app

    http = create_harness(create_app, CHAT_REQUEST_BYTES=100).app.test_client()
    http.environ_base["HTTP_X_CUSTOMER"] = "sam"
    page = http.get(url_prefix, base_url="http://localhost/shop").text
    script_path = re.search(r'<script src="/shop(.+?)"', page)[1]
    assert "htmx" in http.get(script_path).text and "{{" not in page
    assert http.get("/assets/site.css").text == "site.css"
    response = http.post(f"{url_prefix}api/visitors", data=" " * 101)
    assert response.json["error"]["code"] == "too_large"


@pytest.fixture
def override_template(chat, create_harness, tmp_path):
    """Return a function that overrides a chatapp template and returns a test client.

    The host's base template needs the host's context, whose `settings` collides with the chat's.
    """

    def create_app():
        app = Flask("host", instance_path=str(tmp_path), template_folder=tmp_path)
        app.context_processor(lambda: {"current_user": {"name": "Sam"}, "settings": "the host's"})
        chat.init_app(app)
        return app

    def override_template(name, source):
        (tmp_path / "site.html").write_text(HOST_BASE_TEMPLATE)
        (tmp_path / "chatapp").mkdir()
        (tmp_path / "chatapp" / name).write_text(source)
        return create_harness(create_app).app.test_client()

    return override_template


def test_page_is_rendered_in_host_layout(override_template):
    response = override_template("layout.html", LAYOUT_TEMPLATE).get("/chat/")
    assert response.text.startswith("<nav>Sam</nav><link") and "the host&#39;s" in response.text
    assert "Your question" in response.text
    assert response.headers["Content-Security-Policy"] == "frame-ancestors 'self'"


def test_widget_frame_ignores_host_layout(override_template):
    assert "Sam" not in override_template("layout.html", LAYOUT_TEMPLATE).get("/chat/frame").text


def test_base_template_can_extend_host_template(override_template):
    page = override_template("base.html", '{% extends "site.html" %}').get("/chat/").text
    assert page.startswith("<nav>Sam</nav>") and "Your question" in page
