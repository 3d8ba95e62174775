import pytest

from tests.shop.help.support import serve_site


@pytest.fixture
def site():
    with serve_site() as server:
        yield server


@pytest.fixture(autouse=True)
def short_poll_interval(monkeypatch):
    monkeypatch.setattr("chatapp.shop.help.content.POLL_INTERVAL_SECONDS", 0.05)
