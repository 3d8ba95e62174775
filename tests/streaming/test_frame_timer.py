"""The frame timer, on a fake clock."""

from itertools import pairwise

import pytest

from chatapp.agent import frames
from chatapp.agent.frames import MAX_FRAME_SECONDS, MIN_FRAME_SECONDS, FrameTimer


class FakeClock:
    """Replaces the `time` module. The process uses `cpu_load` of a core while time advances."""

    def __init__(self):
        self.now, self.cpu_seconds, self.cpu_load, self.wake_times = 100.0, 0.0, 0.0, []

    def monotonic(self):
        return self.now

    def process_time(self):
        return self.cpu_seconds

    def sleep(self, seconds):
        self.wake_times.append(self.now + seconds)

    def advance_to(self, timestamp):
        self.cpu_seconds += (timestamp - self.now) * self.cpu_load
        self.now = timestamp


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(frames, "time", clock := FakeClock())
    return clock


def measure_intervals(timer, clock, cpu_load):
    """Return the durations of 20 frames, in each of which an answer works for 5 ms."""
    clock.cpu_load, clock.wake_times = cpu_load, []
    for _ in range(21):
        timer.wait_for_frame()
        clock.advance_to(clock.wake_times[-1] + 0.005)
    return [round(end - start, 6) for start, end in pairwise(clock.wake_times)]


def test_work_within_frame_causes_no_drift(clock):
    assert measure_intervals(FrameTimer(), clock, cpu_load=0.7) == [MIN_FRAME_SECONDS] * 20


def test_waiters_within_one_frame_wake_together(clock):
    timer = FrameTimer()
    for _ in range(3):
        timer.wait_for_frame()
        clock.advance_to(clock.now + 0.015)
    assert clock.wake_times == pytest.approx([100 + MIN_FRAME_SECONDS] * 3)


def test_interval_grows_to_maximum_under_load(clock):
    intervals = measure_intervals(FrameTimer(), clock, cpu_load=1)
    assert intervals == sorted(intervals) and intervals[0] < intervals[-1] == MAX_FRAME_SECONDS


def test_interval_returns_to_minimum_after_load(clock):
    measure_intervals(timer := FrameTimer(), clock, cpu_load=1)
    intervals = measure_intervals(timer, clock, cpu_load=0.2)
    assert intervals[0] > intervals[-1] == MIN_FRAME_SECONDS


def test_interval_resets_after_idle_period(clock):
    measure_intervals(timer := FrameTimer(), clock, cpu_load=1)
    clock.cpu_load = 0
    clock.advance_to(clock.now + 5)
    assert measure_intervals(timer, clock, cpu_load=0)[0] == MIN_FRAME_SECONDS
