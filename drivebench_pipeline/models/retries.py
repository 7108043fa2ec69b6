"""When to try a failed request again, and when to leave a provider alone."""

import random
import time
from collections import Counter
from dataclasses import dataclass, field

from drivebench_pipeline.models.requests import (
    RequestError,
    ThrottledError,
    UnansweredError,
    UnreachableError,
)

FIRST_WAIT_S = 0.5
LONGEST_BACKOFF_S = 30.0
LONGEST_RETRY_AFTER_S = 300.0
ATTEMPTS = 5
_ATTEMPTS_BY_FAILURE = {ThrottledError: 10, UnansweredError: 2}
_ATTEMPTS_TO_FIRST_CONNECT = 2
FAILURES_BEFORE_PROBING = 100
_PROBE_EVERY = 20
_FEWEST_SILENCES = 3


def wait_s(error: RequestError, attempt: int) -> float | None:
    """How long to wait after this attempt, counted from 1; None if there is to be no other."""
    if not error.transient or attempt >= _ATTEMPTS_BY_FAILURE.get(type(error), ATTEMPTS):
        return None
    if error.retry_after_s is not None:
        return error.retry_after_s if error.retry_after_s <= LONGEST_RETRY_AFTER_S else None
    return min(FIRST_WAIT_S * 2.0 ** (attempt - 1), LONGEST_BACKOFF_S) * random.uniform(0.75, 1)


@dataclass
class Attempts:
    """One request's failures so far, by kind."""

    failures: Counter[type[RequestError]] = field(default_factory=Counter)
    replies_seen: int = 0


class Health:
    """One provider's failures since its last reply, so that a broken one costs a run seconds, not hours."""

    def __init__(self, concurrency: int) -> None:
        self._most_silences = max(concurrency, _FEWEST_SILENCES)
        self._n_replies = self._n_given_up = self._n_silences = self._n_skipped = 0
        self._last_failure = ""
        self._is_closed = False
        self._paused_until = 0.0

    @property
    def pause_s(self) -> float:
        """What is left of a wait that the provider asked of all requests."""
        return self._paused_until - time.monotonic()

    def replied(self) -> None:
        """Note a reply, which ends a series of failures."""
        self._n_replies += 1
        self._is_closed, self._n_given_up, self._n_silences = False, 0, 0

    def failed(self, error: RequestError, attempts: Attempts) -> float | None:
        """Note a failure, and return how long to wait, like `wait_s`.

        Once a request has run out of attempts, others get one each until a reply comes.
        """
        if attempts.replies_seen < self._n_replies:  # A rate limit that lets others through is only slow.
            attempts.replies_seen, attempts.failures[ThrottledError] = self._n_replies, 0
        attempts.failures[type(error)] += 1
        attempt = attempts.failures[type(error)]
        wait = wait_s(error, attempt)
        if isinstance(error, UnreachableError):
            return wait if self._n_replies or attempt < _ATTEMPTS_TO_FIRST_CONNECT else None
        if isinstance(error, ThrottledError):
            self._paused_until = max(self._paused_until, time.monotonic() + (wait or 0))
        elif self._n_given_up:
            wait = None
        if wait is None and (error.transient or isinstance(error, UnansweredError)):
            self._last_failure = str(error)
            self._n_given_up += 1
            self._n_silences += isinstance(error, UnansweredError)
            self._is_closed |= isinstance(error, ThrottledError) or self._n_silences >= self._most_silences
        return wait

    def reason_to_skip(self) -> str | None:
        """Say why the next request should not be sent, if the provider keeps failing.

        After a long run of server errors only the odd request goes out, to see whether it has ended.
        """
        if not self._is_closed and self._n_given_up < FAILURES_BEFORE_PROBING:
            return None
        self._n_skipped += 1
        if not self._is_closed and self._n_skipped % _PROBE_EVERY == 0:
            return None
        return f"not sent, since the requests before it kept failing: {self._last_failure}"
