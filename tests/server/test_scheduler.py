"""A worker's periodic tasks."""

from threading import Event

import gevent
import pytest

from chatapp.server.scheduler import Scheduler
from tests.support.waiting import wait_until


@pytest.fixture
def scheduler():
    yield (scheduler := Scheduler())
    scheduler.stop()


@pytest.mark.parametrize("error_type", [ValueError, gevent.Timeout])
def test_failing_task_is_logged_and_rescheduled(scheduler, caplog, error_type):
    runs = []

    def raise_error():
        runs.append(True)
        raise error_type

    scheduler.schedule_task(0.01, raise_error)
    scheduler.start()
    wait_until(lambda: len(runs) > 1)
    assert "A background task raised an exception" in caplog.text


def test_task_added_after_start_runs(scheduler):
    scheduler.start()
    scheduler.schedule_task(60, (has_run := Event()).set)
    assert has_run.wait(20)


def test_critical_task_is_tracked_until_it_returns(scheduler, gate):
    scheduler.schedule_critical_task(60, gate.wait)
    scheduler.start()
    wait_until(lambda: scheduler.running_critical_tasks)
    scheduler.is_draining = True
    gate.set()
    wait_until(lambda: not scheduler.running_critical_tasks)
