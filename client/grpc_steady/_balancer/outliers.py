"""Takes out a backend that fails calls which the others serve.

- It takes five failures in a row, while the same method succeeds elsewhere; more where failures are so
  common that five could be luck. At most half of the backends are out.
- Now and then it gets one call, which brings it back if it succeeds: the longer it has been out, the more
  seldom, but at once if a backend that is in fails too. That is never more than round robin would send it,
  and it is a call that can be repeated if the channel makes any.
"""

import math
from dataclasses import dataclass

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Subchannel
from grpc_steady._balancer.effects import Effects
from grpc_steady._balancer.limit import OVERLOAD
from grpc_steady._balancer.method import MethodStats
from grpc_steady._balancer.pool import Pool
from grpc_steady.events import Eject, Restore

# Codes that speak against a backend. The others are about the request, the caller or the load.
_BACKEND_FAULTS = (StatusCode.UNAVAILABLE, StatusCode.INTERNAL, StatusCode.UNKNOWN, StatusCode.DATA_LOSS)

_FAILURES_TO_EJECT = 5  # Envoy's default
_BEYOND_LUCK = 1e-6  # so that a busy channel to flaky backends does not eject one each minute
_RATE_WEIGHT = 0.02  # the failure rate is that of the last fifty calls or so
# Between trials: a backend that has recovered is soon missed.
_FIRST_PAUSE, _PAUSE_PER_SECOND_OUT, _LONGEST_PAUSE = 0.2, 0.25, 4.0


@dataclass(slots=True)
class _Run:
    since: float
    failures: int = 0
    ejected_at: float = math.inf
    passed_over: int = 0
    trial_at: float = math.inf


class Outliers:
    def __init__(self, pool: Pool, effects: Effects) -> None:
        self.runs: dict[Subchannel, _Run] = {}
        """The backends whose latest attempt failed."""
        self._pool, self._effects = pool, effects
        self._failure_rate, self._successes_counted = 0.0, 0
        self._repeatable_at = -math.inf

    def trial(self, method: MethodStats, now: float) -> Connection | None:
        if method.repeatable:
            self._repeatable_at = now
        suitable = method.repeatable or now > self._repeatable_at + _LONGEST_PAUSE
        for subchannel, run in self.runs.items():
            run.passed_over += 1
            due = suitable and now >= run.trial_at and run.passed_over >= len(self._pool.ready)
            if due and (connection := subchannel.connection):
                pause = max((now - run.ejected_at) * _PAUSE_PER_SECOND_OUT, _FIRST_PAUSE)
                run.trial_at, run.passed_over = now + min(pause, _LONGEST_PAUSE), 0
                return connection
        return None

    def succeeded(self, connection: Connection, started: float) -> None:
        subchannel = connection.subchannel
        run = self.runs.get(subchannel)
        if run is None or (subchannel.failing and started < run.ejected_at):
            return
        del self.runs[subchannel]
        if subchannel.failing:
            subchannel.failing = False
            self._effects.report(Restore, connection)
            self._effects.changed()

    def failed(
        self, connection: Connection, method: MethodStats, code: StatusCode, now: float, successes: int
    ) -> None:
        subchannel = connection.subchannel
        if subchannel.failing or code not in (*_BACKEND_FAULTS, *OVERLOAD):
            return
        for run in self.runs.values():
            if run.ejected_at < math.inf:
                run.trial_at = -math.inf
        if code in OVERLOAD:
            return
        if subchannel not in self.runs:
            self.runs[subchannel] = _Run(now)
            # Only the first of a run counts, so that a broken backend does not make failure seem usual.
            self._failure_rate *= (1 - _RATE_WEIGHT) ** (successes - self._successes_counted)
            self._failure_rate += (1 - self._failure_rate) * _RATE_WEIGHT
            self._successes_counted = successes
        run = self.runs[subchannel]
        run.failures += 1
        if run.failures < _FAILURES_TO_EJECT or self._failure_rate**run.failures > _BEYOND_LUCK:
            return
        out = sum(not other.trusted for other in self._pool.ready)
        if method.succeeded_at > run.since and 2 * (out + 1) <= len(self._pool.ready):
            subchannel.failing, run.ejected_at, run.trial_at = True, now, now + _FIRST_PAUSE
            self._effects.report(Eject, connection, reason="failing")
            self._effects.changed()
            self._effects.look_again = True

    def forget_the_departed(self) -> None:
        if self.runs:
            present = set(self._pool.subchannels)
            self.runs = {subchannel: run for subchannel, run in self.runs.items() if subchannel in present}
