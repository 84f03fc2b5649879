"""When a call is sent again.

1. A call that did not run is always sent again, at once, and that costs nothing.
2. One that may have run is sent again only if that is safe: it is idempotent, or the user said so.
   A stream that has delivered a response is safe only with `resume`. Requests must still be at hand.
3. Then it needs a code worth repeating, an attempt left, the server's consent and the budget's.
   The first failover from a lost connection needs neither budget nor backoff.
4. No wait outlasts the deadline: the call then ends with the failure that it has.
5. Hedges count apart from retries and have their own budget. A call whose connections have all gone
   silent may also send one hedge that is free of both.
"""

import math
from random import Random
from typing import Literal, NamedTuple

from grpc import StatusCode

from grpc_steady._call.budget import Budgets
from grpc_steady._call.route import Route
from grpc_steady._policy.checks import seconds


class Failure(NamedTuple):
    """What is known about a failed attempt."""

    code: StatusCode
    not_run: bool = False
    connection_lost: bool = False
    timed_out: bool = False  # by attempt_timeout or message_timeout, not by the deadline
    had_headers: bool = False
    pushback: float | None = None  # negative: do not try again


class Again(NamedTuple):
    delay: float
    reason: Literal["not run", "failover", "backoff", "pushback", "resume"]


class CallPlan:
    """Made when a call first needs a decision; a healthy call never does."""

    def __init__(self, route: Route, budgets: Budgets, deadline: float, random: Random) -> None:
        self._route, self._budgets, self._deadline, self._random = route, budgets, deadline, random
        self._retries = self._backoffs = self._hedges = 0
        self._failed_over = self._rescued = self._told_to_stop = False

    @property
    def on_last_attempt(self) -> bool:
        """The last of several attempts is given all the time that is left."""
        retry = self._route.retry
        return retry is not None and 0 < self._retries == retry.max_attempts - 1

    def made_progress(self) -> None:
        """A resumed stream delivered a response, so its next break is a new matter."""
        self._retries = self._backoffs = 0
        self._failed_over = False

    def after_failure(
        self, failure: Failure, now: float, *, responded: bool, replayable: bool
    ) -> Again | None:
        """Decide for a call that has no other attempt under way."""
        if not replayable or (responded and self._route.resume is None):
            return None
        if failure.not_run:
            again: Again | None = Again(0, "not run")
        elif self._starts_next_hedge(failure):
            again = Again(failure.pushback or 0, "failover") if self.may_hedge() else None
        else:
            again = self._retry(failure, now, responded)
        if again is None or now + again.delay >= self._deadline:
            return None
        return again._replace(reason="resume") if responded else again

    def after_failed_hedge(self, failure: Failure) -> float | None:
        """Decide while other attempts go on: the wait for the next hedge, or None to end the call."""
        if self._starts_next_hedge(failure):
            return failure.pushback or 0
        harmless = failure.not_run or failure.timed_out or self._worth_repeating(failure)
        self._told_to_stop |= (failure.pushback or 0) < 0
        return self.hedge_delay() if harmless else None

    def hedge_delay(self) -> float:
        hedge = self._route.hedge
        if hedge is None or self._hedges + 1 >= hedge.max_attempts:
            return math.inf
        return first_hedge_delay(self._route)

    def may_hedge(self) -> bool:
        if self._told_to_stop or self.hedge_delay() == math.inf or not self._budgets.spend_on_hedge():
            return False
        self._hedges += 1
        return True

    def may_rescue(self) -> bool:
        allowed, self._rescued = not (self._rescued or self._told_to_stop), True
        return allowed

    def _starts_next_hedge(self, failure: Failure) -> bool:
        hedge = self._route.hedge
        if hedge is None or failure.code not in hedge.non_fatal_codes:
            return False
        self._budgets.retries.note_failure()
        self._told_to_stop |= (failure.pushback or 0) < 0
        return True

    def _worth_repeating(self, failure: Failure) -> bool:
        retry = self._route.retry
        # A stopping grpcio server cancels the calls that it has not started.
        stopped = failure.code is StatusCode.CANCELLED and failure.connection_lost and self._route.idempotent
        return retry is not None and (failure.code in retry.codes or failure.timed_out or stopped)

    def _retry(self, failure: Failure, now: float, responded: bool) -> Again | None:
        retry = self._route.retry
        if retry is None or not self._worth_repeating(failure):
            return None
        # gRFC A6: response headers commit a call that only its retry policy lets us repeat.
        if not (self._route.idempotent or responded or (retry.non_idempotent and not failure.had_headers)):
            return None
        self._budgets.retries.note_failure()
        if self._retries + 1 >= retry.max_attempts or self._told_to_stop or (failure.pushback or 0) < 0:
            return None
        free = failure.connection_lost and not self._failed_over
        if failure.pushback is not None:
            again, self._backoffs = Again(failure.pushback, "pushback"), 0
        elif free or failure.timed_out:
            again = Again(0, "failover")
        else:
            growth = retry.multiplier**self._backoffs
            backoff = min(seconds(retry.initial_backoff) * growth, seconds(retry.max_backoff))
            again = Again(backoff * self._random.uniform(1 - retry.jitter, 1 + retry.jitter), "backoff")
            self._backoffs += 1
        if now + again.delay >= self._deadline or not (free or self._budgets.spend_on_retry(retry)):
            return None
        self._retries += 1
        self._failed_over |= free
        return again


def first_hedge_delay(route: Route) -> float:
    if route.hedge is None:
        return math.inf
    return route.latency.hedge_delay if route.hedge.delay is None else seconds(route.hedge.delay)
