"""Waiting for a condition."""

import time

TIMEOUT_SECONDS = 30


def wait_until(condition, describe=None):
    """Return the first true value of `condition()`. On a time-out, fail with `describe()`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Timed out.\n{describe() if describe else ''}"
        time.sleep(0.02)
    return value
