"""Polling for conditions that another thread or process makes true."""

import time

POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition, timeout=20):
    """Call `condition` until it returns a truthy value, and return that value.

    Raise AssertionError after `timeout` seconds. The timeout only ends a hung test.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition!r} was still falsy after {timeout} s"
        time.sleep(POLL_INTERVAL_SECONDS)
    return result
