"""PostgreSQL, PgBouncer and nginx, each started on a loopback port for the tests."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import psutil
import psycopg

from tests.support.dependencies import require_program
from tests.support.waiting import wait_until

# PostgreSQL and PgBouncer refuse to run as root.
SERVICE_USER = "nobody" if os.geteuid() == 0 else None

NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; {directives} }}
}}
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """A private PostgreSQL cluster, which a test may stop or suspend."""

    def __init__(self):
        bin_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._bin_directory = Path(
            require_program("initdb", extra_directories=bin_directories)
        ).parent
        self._directory = Path(tempfile.mkdtemp(prefix="chat-pg-"))
        self._database_numbers = count()
        self.port = find_free_port()
        if SERVICE_USER:
            shutil.chown(self._directory, SERVICE_USER)

    def __enter__(self):
        self._run_program(
            "initdb", "--auth=trust", "--username=chat", "--encoding=UTF8", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *_):
        with suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._directory)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._directory}"
        self._run_program("pg_ctl", "start", "--wait", "-o", options, "-l", self._directory / "log")

    def stop(self):
        self._run_program("pg_ctl", "stop", "--wait", "--mode=fast")

    @contextmanager
    def suspend(self):
        """Suspend every server process. The port still accepts connections but never responds."""
        pid_file = self._directory / "data/postmaster.pid"
        postmaster = psutil.Process(int(pid_file.read_text().split()[0]))
        postmaster.suspend()
        wait_until(lambda: postmaster.status() == psutil.STATUS_STOPPED)
        processes = [*postmaster.children(), postmaster]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def create_database(self):
        """Create an empty database and return its URL."""
        server_url = f"postgresql://chat@127.0.0.1:{self.port}"
        name = f"test{next(self._database_numbers)}"
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server_url}/{name}"

    def _run_program(self, program, *arguments):
        command = [self._bin_directory / program, *arguments, "-D", self._directory / "data"]
        subprocess.run(
            command, user=SERVICE_USER, cwd=self._directory, check=True, capture_output=True
        )


@contextmanager
def run_pgbouncer(postgres, database_url):
    """Run PgBouncer in transaction mode, and yield the pooled equivalent of `database_url`."""
    program, port = require_program("pgbouncer", extra_directories=["/usr/sbin"]), find_free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
        config.write(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=chat\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        config.flush()
        Path(config.name).chmod(0o644)
        with _run_service([program, "--quiet", config.name], port, user=SERVICE_USER):
            yield database_url.replace(f":{postgres.port}/", f":{port}/")


@contextmanager
def run_nginx(directory, upstream, directives=None):
    """Run a reverse proxy for the server `upstream`, and yield its `origin` and chat `url`.

    `directives` is the body of the `server` block. The default is a bare `proxy_pass`.
    """
    program, port = require_program("nginx", extra_directories=["/usr/sbin"]), find_free_port()
    directives = directives or f"location / {{ proxy_pass {upstream.origin}; }}"
    (directory / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, directives=directives))
    with _run_service([program, "-p", directory, "-c", "nginx.conf", "-e", "stderr"], port):
        origin = f"http://127.0.0.1:{port}"
        yield SimpleNamespace(origin=origin, url=f"{origin}/chat")


@contextmanager
def _run_service(command, port, user=None):
    def is_listening():
        assert process.poll() is None, f"{command[0]} exited with code {process.returncode}"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    process = subprocess.Popen(command, user=user)
    try:
        wait_until(is_listening)
        yield
    finally:
        process.kill()
        process.wait()
