"""Repeats whole calls, since the server keeps nothing between them."""

import logging
import random
import time
from collections.abc import Callable
from typing import TypeVar

from onnxmill._access import Access
from onnxmill._connection import Connection
from onnxmill._errors import Error

_Result = TypeVar("_Result")
_log = logging.getLogger("onnxmill")
# Not the module's generator: pipelines seed that, and all their clients would retry in step.
_jitter = random.SystemRandom()

_FIRST_SECONDS = 0.1
_LONGEST_SECONDS = 10
# A longer one would let newcomers take every place that comes free.
_LONGEST_BUSY_SECONDS = 1
_LONGEST_HINT_SECONDS = 60
# With these, five retries take a minute, as a pod may to come back.
_FIRST_REMOTE_SECONDS = 0.25
_LONGEST_REMOTE_SECONDS = 30
# Without a timeout, how long a job keeps asking a busy server for a place.
_BUSY_WAIT_SECONDS = 15 * 60
_BUSY = ("BUSY", "DRAINING")


def log_retry(failure: Error, delay: float) -> None:
    level = logging.INFO if failure.reason in _BUSY else logging.WARNING
    _log.log(level, "trying again in %.1f s: %s", delay, failure.message.split("\n")[0])


def with_retries(
    call: Callable[[Connection], _Result], access: Access, retries: int, timeout: float | None
) -> _Result:
    """A server that answers "busy" is working, so that uses up time and not `retries`."""
    deadline = None if timeout is None else time.monotonic() + timeout
    waited = 0.0  # Only the delays count, and no time in a call.
    failures = refusals = 0
    while True:
        connection = Connection(access, deadline)
        try:
            with connection:
                return call(connection)
        except Error as failure:
            hint = connection.retry_hint_seconds
            may_pass = failure.code == "UNAVAILABLE" or failure.reason == "CHECKSUM_MISMATCH"
            if failure.reason in _BUSY:
                gives_up = waited >= (timeout or _BUSY_WAIT_SECONDS)
                backoff = min(_FIRST_SECONDS * 2 ** min(refusals, 10), _LONGEST_BUSY_SECONDS)
                refusals += 1
            else:
                gives_up = failures >= retries
                backoff = min(_FIRST_SECONDS * 2 ** min(failures, 10), _LONGEST_SECONDS)
                if failure.reason == "UNREACHABLE" and not access.is_loopback():
                    growth = 4 ** min(failures, 10)
                    backoff = min(_FIRST_REMOTE_SECONDS * growth, _LONGEST_REMOTE_SECONDS)
                failures += 1
            delay = max(backoff, min(hint, _LONGEST_HINT_SECONDS)) * _jitter.uniform(1, 1.5)
            # With no time left for another try, the last error says more than a timeout would.
            is_late = deadline is not None and time.monotonic() + delay >= deadline
            if not may_pass or retries == 0 or hint < 0 or gives_up or is_late:
                raise
            log_retry(failure, delay)
            waited += delay if failure.reason in _BUSY else 0
        time.sleep(delay)
