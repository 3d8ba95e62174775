"""Runs the fake API, the chat and the peer on loopback. None of them inherits an API key."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import trustme

from tests.support.processes import PROJECT_ROOT, Gunicorn
from tests.support.services import find_free_port
from tests.support.waiting import wait_until

PEER_DIRECTORY = Path(os.environ.get("BENCH_PEER", PROJECT_ROOT / ".bench/peer"))
MIN_NODE_VERSION = 26
FIRST_RELEASE_COMMIT = "36f1b64"  # 0.1.0
START_TIMEOUT_SECONDS = 60
NO_RATE_LIMITS = frozendict(CHAT_VISITOR_LIMIT=0, CHAT_ADDRESS_LIMIT=0, CHAT_DAILY_TOKENS=0)
_FAKE_API_COMMAND = (sys.executable, "-m", "bench.fake_messages_api")


@dataclass
class Target:
    """A running server under test."""

    port: int
    page_path: str
    input_selector: str
    pid: int
    api_url: str  # Of the fake API that it calls.
    proxy_port: int = field(default_factory=find_free_port)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.page_path}"


def install_peer() -> None:
    """Install and build the peer in `PEER_DIRECTORY`, unless it is already built."""
    if (PEER_DIRECTORY / "dist").exists():
        return
    version = shutil.which("node") and subprocess.check_output(["node", "--version"], text=True)
    if not version or int(version[1:].split(".")[0]) < MIN_NODE_VERSION:
        sys.exit(f"The peer needs Node {MIN_NODE_VERSION} or newer on PATH. Or pass --no-peer.")
    shutil.copytree(PROJECT_ROOT / "bench/peer", PEER_DIRECTORY, dirs_exist_ok=True)
    for command in (
        ["npm", "install", "--no-audit", "--no-fund"],
        ["npm", "run", "build", "--", "--logLevel", "error"],
    ):
        subprocess.run(command, cwd=PEER_DIRECTORY, check=True)


def extract_first_release(directory: Path) -> Path:
    """Extract the source of 0.1.0 from the git history into `directory`, and return that."""
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE_COMMIT], cwd=PROJECT_ROOT, capture_output=True
    )
    if archive.returncode:
        sys.exit(f"This benchmark needs commit {FIRST_RELEASE_COMMIT} in the git history.")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory


@contextmanager
def run_fake_api() -> Iterator[str]:
    """Yield the URL of a running fake API."""
    port = find_free_port()
    with _run_process([*_FAKE_API_COMMAND, "--port", str(port)], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def run_fake_api_with_tls() -> Iterator[tuple[str, dict[str, str]]]:
    """Yield a fake API's HTTP URL, for `/stats`, and the settings that make the chat use TLS."""
    port, tls_port, authority = find_free_port(), find_free_port(), trustme.CA()
    server_pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    with authority.cert_pem.tempfile() as ca_path, server_pem.tempfile() as cert_path:
        options = ["--port", str(port), "--tls-port", str(tls_port), "--certificate", cert_path]
        with _run_process([*_FAKE_API_COMMAND, *options], port):
            tls_url = f"https://127.0.0.1:{tls_port}"
            settings = {"ANTHROPIC_BASE_URL": tls_url, "SSL_CERT_FILE": ca_path}
            yield f"http://127.0.0.1:{port}", settings


@contextmanager
def run_chatapp(
    api_url: str, worker_count: int = 1, app: str = "wsgi:app", **settings: object
) -> Iterator[Target]:
    """Run the chat with default settings, plus a trusted proxy so that each client has its IP."""
    defaults = {
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": api_url,
        "CHAT_TRUSTED_PROXIES": 1,
    }
    with (
        TemporaryDirectory() as directory,
        Gunicorn(directory, defaults | settings, app, ["-w", str(worker_count)]) as server,
    ):
        yield Target(server.port, "/chat/", "#question", server.process.pid, api_url)


@contextmanager
def run_peer(api_url: str) -> Iterator[Target]:
    port = find_free_port()
    env = {"NODE_ENV": "production", "PORT": str(port), "BENCH_API": api_url}
    with _run_process(["node", "server.js"], port, PEER_DIRECTORY, env) as pid:
        yield Target(port, "/", "#box", pid, api_url)


@contextmanager
def _run_process(
    command: list[str], port: int, cwd: Path = PROJECT_ROOT, env: dict[str, str] | None = None
) -> Iterator[int]:
    """Yield the pid of `command` once it listens on `port`, and kill its process group on exit."""
    env = {"PATH": os.environ["PATH"], **(env or {})}
    with subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True) as process:
        try:
            wait_until(lambda: _is_listening(port), START_TIMEOUT_SECONDS)
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
