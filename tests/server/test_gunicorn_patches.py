"""Early replacement at --max-requests, and the gunicorn internals that it relies on."""

import inspect
from types import SimpleNamespace

import pytest
from gunicorn.arbiter import Arbiter

from chatapp.server.gunicorn_patches import patch_manage_workers
from chatapp.testing import Wait
from tests.support.api_client import ApiClient
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("method", "expected_source"),
    [
        (Arbiter.run, "self.wait_for_signals(timeout=1.0)"),
        (Arbiter.run, "self.murder_workers()\n                self.manage_workers()"),
        (Arbiter.manage_workers, "sorted(workers, key=lambda w: w[1].age)"),
        (Arbiter.manage_workers, "while len(workers) > self.num_workers:"),
        (Arbiter.spawn_worker, "self.WORKERS[pid] = worker"),
    ],
)
def test_arbiter_internals_are_unchanged(method, expected_source):
    assert expected_source in inspect.getsource(method), "Review server/gunicorn_patches.py."


def test_arbiter_is_unpatched_without_max_requests():
    arbiter = SimpleNamespace(cfg=SimpleNamespace(max_requests=0))
    patch_manage_workers(arbiter)
    assert vars(arbiter).keys() == {"cfg"}


def test_only_worker_is_replaced_while_it_drains(sqlite_deployment, claude, gate):
    server = sqlite_deployment.start_server("--max-requests", "20")
    [first_worker] = server.workers
    claude.reply("Before. ", Wait(gate), "After.")
    client = ApiClient(server)
    stream = client.send_message(server).read_until("Before. ")
    wait_until(lambda: server.get_status("/healthz") == 200 and len(server.workers) == 2)
    claude.reply("Meanwhile.")
    assert ApiClient(server).send_message(server).read_to_end().done
    assert first_worker.is_running()

    gate.set()
    assert stream.read_to_end().done
    wait_until(lambda: not first_worker.is_running())
    assert client.get_last_answer(server) == ("done", "Before. After.")
    assert len(server.workers) == 1
