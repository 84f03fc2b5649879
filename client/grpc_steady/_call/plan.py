"""When a call is sent again.

1. A call that did not run is always sent again, at once, and that costs nothing.
2. One that may have run is sent again only if that is safe: it is idempotent, or the user said so.
   A stream that has delivered a response is safe only with `resume`. Requests must still be at hand.
3. Then it needs a code worth repeating, an attempt left, the server's consent and the budget's.
   The first failover from a lost connection needs no backoff. Neither it nor a stream that has made
   progress needs the budget, unless it is a write.
4. No wait outlasts the deadline: the call then ends with the failure that it has.
5. Hedges count apart from retries and have their own budget. A call whose connections have all gone
   silent may also send one hedge that is free of both, and another whenever all are unresponsive.
"""

import math
from random import Random
from typing import Literal, NamedTuple

from grpc import StatusCode

from grpc_steady._call.route import Route
from grpc_steady._policy.checks import seconds
from grpc_steady._policy.method import Retry

_LONGEST_PUSHBACK = 30.0  # for a call with no deadline, whose caller did not ask for retries


class Failure(NamedTuple):
    """What is known about a failed attempt."""

    code: StatusCode
    not_run: bool = False
    full: bool = False  # a server with Admission had no room, which is no fault of its own
    broken: bool = False  # the connection or the stream was lost, whatever code stands for that
    timed_out: bool = False  # by attempt_timeout or message_timeout, not by the deadline
    committed: bool = False  # as gRFC A6 has it: headers came, or the requests outgrew the buffer
    pushback: float | None = None  # negative: do not try again


class Again(NamedTuple):
    delay: float
    reason: Literal["not run", "failover", "backoff", "pushback", "resume", "server full"]


class CallPlan:
    """Made when a call first needs a decision; a healthy call never does."""

    def __init__(self, route: Route, deadline: float, random: Random) -> None:
        self._route, self._deadline, self._random = route, deadline, random
        self._retries = self._backoffs = self._hedges = 0
        self._failed_over = self._left_silence = self._told_to_stop = False

    def made_progress(self) -> None:
        """A resumed stream has worked, so its next break is a new matter."""
        self._retries = self._backoffs = 0
        self._failed_over = False

    def after_failure(
        self, failure: Failure, now: float, *, responded: bool, replayable: bool
    ) -> Again | None:
        """Decide for a call that has no other attempt under way."""
        self._note(failure)
        if not replayable or (responded and self._route.resume is None):
            return None
        if failure.not_run:
            again: Again | None = Again(0, "server full" if failure.full else "not run")
        elif self._is_non_fatal(failure) and self.may_hedge():
            again = Again(failure.pushback or 0, "failover")
        else:
            again = self._retry(failure, now, responded)
        if again is None or now + again.delay >= self._deadline:
            return None
        return again._replace(reason="resume") if responded else again

    def after_failed_hedge(self, failure: Failure) -> float | None:
        """Decide while other attempts go on: the wait for the next hedge, or None to end the call."""
        self._note(failure)
        if self._is_non_fatal(failure):
            return failure.pushback or 0
        harmless = failure.not_run or failure.timed_out or failure.broken or self._is_worth_repeating(failure)
        return self.hedge_delay() if harmless else None

    def hedge_delay(self) -> float:
        hedge = self._route.hedge
        if hedge is None or self._hedges + 1 >= hedge.max_attempts:
            return math.inf
        return first_hedge_delay(self._route)

    def may_hedge(self) -> bool:
        route = self._route
        # A6's throttle holds hedges back too.
        throttled = route.throttle is not None and not route.throttle.spend()
        if (
            self._told_to_stop
            or throttled
            or self.hedge_delay() == math.inf
            or not route.budgets.hedges.spend()
        ):
            return False
        self._hedges += 1
        return True

    def may_leave_silence(self, *, certain: bool = False) -> bool:
        allowed, self._left_silence = certain or not self._left_silence, True
        return allowed and not self._told_to_stop

    def _note(self, failure: Failure) -> None:
        self._told_to_stop |= (failure.pushback or 0) < 0
        if not failure.not_run and (self._is_non_fatal(failure) or self._is_worth_repeating(failure)):
            self._route.retries.note_failure()

    def _is_non_fatal(self, failure: Failure) -> bool:
        return self._route.hedge is not None and failure.code in self._route.hedge.non_fatal_codes

    def _is_worth_repeating(self, failure: Failure) -> bool:
        route = self._route
        if route.retry is None:
            return False
        # A stopping server cancels the calls that it has not started, and a proxy resets streams.
        unavailable = failure.broken and (route.idempotent or route.resume is not None)
        code = StatusCode.UNAVAILABLE if unavailable else failure.code
        return failure.timed_out or failure.code in route.retry.codes or code in route.retry.codes

    def _retry(self, failure: Failure, now: float, responded: bool) -> Again | None:
        route, retry = self._route, self._route.retry
        if retry is None or not self._is_worth_repeating(failure):
            return None
        safe = route.idempotent or responded
        if not (safe or (retry.non_idempotent and not failure.committed)):
            return None
        if self._retries + 1 >= retry.max_attempts or self._told_to_stop:
            return None
        if (failure.pushback or 0) > _LONGEST_PUSHBACK and self._deadline == math.inf and retry == Retry():
            return None
        failover = failure.broken and not self._failed_over
        if failure.pushback is not None:
            again, self._backoffs = Again(failure.pushback, "pushback"), 0
        elif failover or failure.timed_out:
            again = Again(0, "failover")
        else:
            growth = retry.multiplier**self._backoffs
            backoff = min(seconds(retry.initial_backoff) * growth, seconds(retry.max_backoff))
            again = Again(backoff * self._random.uniform(1 - retry.jitter, 1 + retry.jitter), "backoff")
            self._backoffs += 1
        free = safe and (failover or (responded and not self._retries))
        if now + again.delay >= self._deadline or not (free or route.retries.spend()):
            return None
        self._retries += 1
        self._failed_over |= failover
        return again


def first_hedge_delay(route: Route) -> float:
    if route.hedge is None:
        return math.inf
    return route.stats.hedge_delay if route.hedge.delay is None else seconds(route.hedge.delay)
