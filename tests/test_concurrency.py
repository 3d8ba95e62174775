import itertools
from types import SimpleNamespace

from chatapp import concurrency


def test_cooperative_iteration_sleeps_for_nonzero_time(monkeypatch):
    sleeps = []
    clock = SimpleNamespace(monotonic=itertools.count(step=0.001).__next__, sleep=sleeps.append)
    monkeypatch.setattr(concurrency, "time", clock)
    assert list(concurrency.iterate_cooperatively(range(100))) == list(range(100))
    assert 10 < len(sleeps) < 50 and all(sleeps)
