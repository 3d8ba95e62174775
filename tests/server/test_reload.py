"""SIGHUP after another release was installed under a running gunicorn."""

import shutil
import signal

from chatapp.testing import Wait
from tests.support.api_client import ApiClient
from tests.support.processes import PROJECT_ROOT
from tests.support.waiting import wait_until

HOST_APP = """
from flask import Flask
from chatapp import Chat
app = Flask(__name__)
Chat().init_app(app)
"""
# Stands for a release that changes the package's __init__ and the gunicorn configuration.
ADDITIONS = {
    "__init__.py": "\nRELEASE = 'next'\n",
    "gunicorn_conf.py": """
_post_worker_init = post_worker_init
def post_worker_init(worker):
    import chatapp
    worker.log.info('New hook of release %s.', chatapp.RELEASE)
    _post_worker_init(worker)
""",
}


def test_sighup_loads_new_package_and_hooks(sqlite_deployment, claude, gate, tmp_path_factory):
    install_directory = tmp_path_factory.mktemp("install")
    for name in "chatapp", "static", "templates":
        shutil.copytree(PROJECT_ROOT / name, install_directory / name)
    (install_directory / "host.py").write_text(HOST_APP)
    server = sqlite_deployment.start_server(
        "-c", "python:chatapp.gunicorn_conf", app="host:app", PYTHONPATH=install_directory
    )

    for filename, source in ADDITIONS.items():
        with (install_directory / "chatapp" / filename).open("a") as file:
            file.write(source)
    [old_worker] = server.workers
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: old_worker not in server.workers)
    wait_until(lambda: "New hook of release next." in server.log, timeout=90)

    # Without the hooks, a worker that quits would leave its answer marked as running.
    claude.reply("So far", Wait(gate))
    ApiClient(server).send_message(server).read_until("So far").close()
    server.process.send_signal(signal.SIGINT)
    assert server.wait_for_exit() == 0
    assert sqlite_deployment.execute_sql(
        "SELECT 1 FROM chat_messages WHERE body LIKE '%interrupted%'"
    )
