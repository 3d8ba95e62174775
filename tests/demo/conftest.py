"""The demo app in the test's process, without its artificial delays."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

import chatapp.demo
from chatapp.demo.script import generate_response
from chatapp.testing import FakeClaude, Text, Wait
from tests.support.app import IDENTITY_SECRET, AppHarness

DEFAULT_SETTINGS = {"CHAT_IDENTITY_SECRET": IDENTITY_SECRET, "CHAT_ADDRESS_LIMIT": "0"}


def generate_instant_response(request):
    items = (item for item in generate_response(request) if not isinstance(item, Wait))
    return [Text(item.text, size=500) if isinstance(item, Text) else item for item in items]


@contextmanager
def run_demo(claude, directory, **settings):
    """Yield an AppHarness for the demo, with `claude` in place of the fake that it would start."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        stub = SimpleNamespace(start=lambda: claude)
        monkeypatch.setattr("chatapp.demo.FakeClaude", lambda *_, **__: stub)
        monkeypatch.setattr("chatapp.demo.assistant.time", SimpleNamespace(sleep=lambda _: None))
        with AppHarness(chatapp.demo.create_app, directory, DEFAULT_SETTINGS | settings) as harness:
            yield harness


@pytest.fixture(scope="module")
def scripted_claude():
    with FakeClaude(generate_instant_response) as fake:
        yield fake
    assert fake.rejections == []


@pytest.fixture(scope="module")
def demo(scripted_claude, tmp_path_factory):
    """Yield a demo with default settings, which the tests of a module share."""
    with run_demo(scripted_claude, tmp_path_factory.mktemp("demo")) as harness:
        yield harness


@pytest.fixture
def start_demo(scripted_claude, tmp_path):
    """Yield `start_demo(**settings)`. A second call restarts the demo in the same directory."""

    def start_demo(**settings):
        stack.close()
        return stack.enter_context(run_demo(scripted_claude, tmp_path, **settings))

    with ExitStack() as stack:
        yield start_demo
