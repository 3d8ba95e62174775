import os
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from chatapp.testing import FakeClaude
from tests.support.app import AppHarness, create_chat, identify_staff
from tests.support.dependencies import require_program
from tests.support.services import Postgres

pytest_plugins = ["tests.support.processes"]

for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "CHAT_"))]:
    del os.environ[name]


@pytest.fixture(scope="session")
def launch_options():
    # The omnibox pop-up costs each new profile more CPU than the test that uses the profile.
    # This list replaces Playwright's own --disable-features, so it repeats the entries we need.
    disabled_features = (
        "WebUIOmniboxPopup,WebUIOmniboxAimPopup,AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,"
        "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,Translate,"
        "ThirdPartyStoragePartitioning"
    )
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    arguments = ["--no-proxy-server", f"--disable-features={disabled_features}"]
    return {"executable_path": chromium, "args": arguments}


@pytest.fixture(scope="session")
def browser(launch_options):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**launch_options)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/chat.db"
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
def claude_factory():
    """Return the callable that creates `claude`. Override this for a subclass or options."""
    return FakeClaude


@pytest.fixture
def claude(request, claude_factory):
    """Yield a running fake. A rejected request fails a test not marked `allow_rejections`."""
    with claude_factory() as fake:
        yield fake
    if not request.node.get_closest_marker("allow_rejections"):
        assert fake.rejections == []


@pytest.fixture
def gate():
    """Yield an Event for `Wait(gate)`, which blocks the fake's response until the Event is set."""
    event = threading.Event()
    yield event
    event.set()  # Otherwise a shared server would retry the request during a later test.


@pytest.fixture
def short_retry_backoff(monkeypatch):
    monkeypatch.setattr("chatapp.llm.client.BACKOFF_SECONDS", (0.01, 0.02))


@pytest.fixture
def chat():
    """Return the Chat that `harness` mounts. A test may add tools and agents to it."""
    return create_chat()


@pytest.fixture
def staff_chat():
    """Return a Chat whose host authenticates staff, so that `harness.staff` is authorized."""
    return create_chat(staff=identify_staff)


@pytest.fixture
def create_harness(request, claude, tmp_path):
    """Yield `create_harness(source=chat, **settings)`, which returns an AppHarness on `claude`.

    All harnesses of a test share one database: `database_url` if the test uses that fixture (see
    `on_both_databases`), and otherwise a SQLite file in `tmp_path`.
    """
    url = f"sqlite:///{tmp_path}/chat.db"
    if "database_url" in request.fixturenames:
        url = request.getfixturevalue("database_url")

    def create_harness(source=None, /, **settings):
        settings = claude.settings | {"CHAT_DATABASE_URL": url} | settings
        source = source or request.getfixturevalue("chat")
        return harnesses.enter_context(AppHarness(source, tmp_path, settings))

    with ExitStack() as harnesses:
        yield create_harness


@pytest.fixture
def harness(create_harness, chat):
    return create_harness(chat)


@pytest.fixture
def staff_harness(create_harness, staff_chat):
    return create_harness(staff_chat)


@pytest.fixture
def customer(harness):
    """Return a guest of `harness`, with an empty conversation."""
    return harness.create_customer()
