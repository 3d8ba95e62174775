"""Batches text deltas into frames. All answers share one timer, which slows under load."""

import time

MIN_FRAME_SECONDS = 0.065  # Just over 15 frames a second, which still looks smooth.
MAX_FRAME_SECONDS = 0.3
HIGH_CPU_LOAD, LOW_CPU_LOAD = 0.75, 0.6  # Fractions of a core.


class FrameTimer:
    def __init__(self) -> None:
        self._frame_seconds = MIN_FRAME_SECONDS
        self._frame_start = self._frame_end = self._cpu_time = 0.0

    def wait_for_frame(self) -> None:
        """Sleep until the frame ends. Waking all answers together costs less than one by one."""
        now = time.monotonic()
        if now >= self._frame_end:
            cpu_time, lag = time.process_time(), now - self._frame_end
            self._adjust_duration((cpu_time - self._cpu_time) / (now - self._frame_start), lag)
            is_on_schedule = lag < self._frame_seconds / 2
            self._frame_start, self._cpu_time = now, cpu_time
            self._frame_end = (self._frame_end if is_on_schedule else now) + self._frame_seconds
        time.sleep(max(self._frame_end - now, 0.001))

    def _adjust_duration(self, cpu_load: float, idle_seconds: float) -> None:
        """Longer frames cost less CPU, which leaves capacity for new questions and for Stop."""
        if cpu_load > HIGH_CPU_LOAD:
            self._frame_seconds = min(self._frame_seconds * 2.5, MAX_FRAME_SECONDS)
        elif cpu_load < LOW_CPU_LOAD:
            shortened = self._frame_seconds / 1.2 if idle_seconds < 1 else 0
            self._frame_seconds = max(shortened, MIN_FRAME_SECONDS)
