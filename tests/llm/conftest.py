import os
import ssl

import pytest
import trustme

from chatapp.llm import ModelClient
from chatapp.settings import load_settings
from tests.llm.servers import RecordingClaude


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("chatapp.llm.client.BACKOFF_SECONDS", (0.01, 0.02))


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    """Hide the machine's proxies, cloud endpoints and cloud credentials."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("AWS_", "GOOGLE_", "CLOUD_ML_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def claude_factory():
    return RecordingClaude


@pytest.fixture
def create_model(tmp_path):
    models = []

    def create_model(settings, client=None):
        models.append(ModelClient(load_settings(settings, tmp_path), client))
        return models[-1]

    yield create_model
    for model in models:
        model.close()


@pytest.fixture
def model(create_model, claude):
    return create_model(claude.settings)


@pytest.fixture
def ssl_context(tmp_path, monkeypatch):
    """Return a server context for `localhost`, signed by a CA that clients trust."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context
