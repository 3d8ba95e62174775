import re
import threading
from contextlib import nullcontext
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.pages import IDENTITY_SECRET, ChatPage, ChatWidget
from tests.browser.servers import NO_LIMITS, FaultProxy, HostSite
from tests.support.processes import PROJECT_ROOT, Deployment

TIMEOUT_MS = 20_000  # Only ends a hung test.
NETWORK_ERROR_PATTERN = "Failed to load resource|htmx:error|htmx:sse:error"

expect.set_options(timeout=TIMEOUT_MS)


class BrowserProfile:
    """A browser context that records console errors, exceptions and external requests."""

    def __init__(self, context):
        self.context, self.errors, self._allowed_patterns = context, [], []
        context.set_default_timeout(TIMEOUT_MS)
        context.on("console", self._record_console_error)
        context.on("request", self._record_external_request)
        context.on("weberror", lambda event: self.errors.append(f"Uncaught {event.error}"))

    def open_tab(self, url):
        page = self.context.new_page()
        page.goto(url)
        return page

    def allow_errors(self, pattern=NETWORK_ERROR_PATTERN):
        self._allowed_patterns.append(pattern)

    def allow_status(self, status):
        """Allow HTTP errors whose status code starts with the regular expression `status`."""
        self.allow_errors(f"responded with a status of {status}")

    def close(self):
        """Close the context, and return the errors that were not allowed."""
        errors = [error for error in self.errors if not self._is_allowed(error)]
        self.context.close()
        return errors

    def _is_allowed(self, error):
        return any(re.search(pattern, error) for pattern in self._allowed_patterns)

    def _record_console_error(self, message):
        if message.type == "error":  # This includes Content-Security-Policy violations.
            self.errors.append(message.text)

    def _record_external_request(self, request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", "localhost", None):
            self.errors.append(f"External request to {request.url}")


@pytest.fixture(scope="session")
def shared_deployment(tmp_path_factory):
    """Yield the deployment of `server`. All servers in the browser tests use its fake model."""
    with Deployment(tmp_path_factory.mktemp("shop")) as deployment:
        yield deployment


@pytest.fixture
def claude_factory(shared_deployment):
    """Make `claude` the session's fake, which the session-scoped servers are connected to."""
    shared_deployment.reset_claude()
    return lambda: nullcontext(shared_deployment.claude)


@pytest.fixture
def resume_event():
    """Yield an event for `Wait`, which pauses a reply until the test sets it."""
    event = threading.Event()
    yield event
    event.set()  # Otherwise the model request would time out and be retried during a later test.


@pytest.fixture(scope="session")
def host_site():
    with HostSite() as site:
        yield site


@pytest.fixture(scope="session")
def server(shared_deployment, host_site):
    server = shared_deployment.start_server(
        "--workers=2",
        app="tests.browser.shop:create_app()",
        CHAT_ALLOWED_ORIGINS=host_site.origin,
        CHAT_IDENTITY_SECRET=IDENTITY_SECRET,
        CHAT_SUGGESTIONS="Where is my order?",
        CHAT_PRIVACY_URL="/privacy",
        CHAT_HELP=PROJECT_ROOT / "chatapp/demo/help",
        CHAT_TOOL_SECONDS=3600,  # A call that one test leaves pending must not expire in another.
        **NO_LIMITS,
    )
    host_site.chat_url = server.url
    return server


@pytest.fixture(scope="session")
def strict_server(tmp_path_factory, shared_deployment):
    """Yield a server with a limit of one message per visitor, and short timeouts."""
    settings = {"CHAT_VISITOR_LIMIT": 1, "CHAT_TOOL_SECONDS": 0.5, "CHAT_APPROVAL_SECONDS": 0.5}
    directory = tmp_path_factory.mktemp("strict")
    with Deployment(directory, claude=shared_deployment.claude) as deployment:
        yield deployment.start_server(**NO_LIMITS | settings)


@pytest.fixture
def proxy(server):
    with FaultProxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def create_profile(browser):
    """Yield a BrowserProfile factory. An error that a profile does not allow fails the test."""
    profiles = []

    def create_profile(context=None, **options):
        profiles.append(BrowserProfile(context or browser.new_context(**options)))
        return profiles[-1]

    yield create_profile
    assert [error for profile in profiles for error in profile.close()] == []


@pytest.fixture
def profile(create_profile):
    return create_profile(viewport={"width": 800, "height": 600})


@pytest.fixture
def cookie_blocking_profile(browser, launch_options, create_profile, tmp_path):
    """Return a profile that blocks third-party cookies and storage, which must be on disk."""
    (tmp_path / "Default").mkdir()
    (tmp_path / "Default/Preferences").write_text('{"profile": {"cookie_controls_mode": 1}}')
    context = browser.browser_type.launch_persistent_context(tmp_path, **launch_options)
    return create_profile(context)


@pytest.fixture
def chat(profile, server, claude):
    """Return the standalone chat page. This overrides the root `chat` fixture."""
    return ChatPage(profile.open_tab(f"{server.url}/"))


@pytest.fixture
def widget(profile, server, host_site, claude):
    return ChatWidget(profile.open_tab(host_site.origin))
