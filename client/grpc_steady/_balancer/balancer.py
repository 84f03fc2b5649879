"""The pool, its health and the picker as an attempt meets them: at its start and at its end."""

import math
from collections.abc import Sequence
from random import Random

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Phase, Silence
from grpc_steady._balancer.effects import Effects
from grpc_steady._balancer.liveness import ALMOST_EXPIRED, RECHECK, Liveness
from grpc_steady._balancer.method import LEAST_PATIENCE, MethodStats
from grpc_steady._balancer.outage import Outages
from grpc_steady._balancer.outliers import Outliers
from grpc_steady._balancer.pickers import picker_for
from grpc_steady._balancer.pickers.picker import UNANSWERED
from grpc_steady._balancer.pool import Pool
from grpc_steady._policy.options import Settings

_OK, _RETIRED, _NEVER = StatusCode.OK, Phase.RETIRED, math.inf  # enum members are slow to look up

POLL = 0.25  # how soon a channel in use notices what no call runs into
_CROWD = 3  # with more calls open than this, answers are expected that much closer together


class Balancer:
    def __init__(self, target: str, settings: Settings, random: Random) -> None:
        self.effects = Effects(target)
        self.pool = Pool(settings, self.effects, random)
        self.liveness = Liveness(settings, self.pool, self.effects)
        self.outliers = Outliers(self.pool, self.effects)
        self.outages = Outages(settings.policy, self.pool, self.effects)
        self.successes = 0
        self.polling = False
        """It is being advanced regularly, so a call need not ask for that."""
        self._random = random
        self._candidates: list[Connection] = []
        self._picker = picker_for(settings.policy, self.pool, random)

    def configure(self, settings: Settings) -> None:
        self.pool.configure(settings)
        self.liveness.configure(settings)
        self.outages.policy = settings.policy
        self._picker = picker_for(settings.policy, self.pool, self._random)
        self.effects.repick = True

    def connections(self) -> list[Connection]:
        """All that are open, spare dials included."""
        return [*self.pool.connections(), *self.liveness.spares()]

    def use(self, now: float) -> None:
        """A call found nothing ready, or the user asked for a connection."""
        self.effects.pending |= not (self.polling and self.pool.active) or self.pool.skipped_a_redial
        self.pool.used_at, self.pool.active = now, True

    def begin(
        self,
        method: MethodStats,
        now: float,
        timeout: float,
        tried: Sequence[Connection],
        key: bytes | None,
        wanted: Connection | None = None,
    ) -> Connection | None:
        """Pick a connection, the `wanted` one if it may take calls, and count an attempt on it."""
        pool, effects = self.pool, self.effects
        while True:
            if effects.repick:
                self._sort()
            if wanted is not None and wanted in self._candidates:
                connection: Connection | None = wanted
            else:
                connection = self.outliers.trial(method, now) if self.outliers.runs and not tried else None
            if connection is None and self._candidates:
                connection = self._picker.pick(method, now, tried, key)
            if connection is None:
                self.use(now)
                return None
            # Both are judged here as well as on a timer, which does not run while the process is paused.
            # A silent stream does not stop a NAT from forgetting the flow, and retiring does not cut it.
            if now - connection.used_at >= pool.idle_timeout and not connection.open_unary:
                pool.retire_idle(connection, now)
            elif now >= connection.overdue_at:
                self.liveness.overdue(connection, now)
            else:
                break
        if not self.polling:
            effects.pending = True
        pool.used_at = connection.used_at = now
        connection.open_calls += 1
        patience = method.patience
        if method.unary:
            connection.open_unary = crowd = connection.open_unary + 1
            if crowd > _CROWD:
                patience = max(patience * _CROWD / crowd, LEAST_PATIENCE)
            if not connection.unanswered:
                limit, dead_after = timeout * ALMOST_EXPIRED, self.liveness.dead_after
                connection.too_late_at = now + (limit if limit < dead_after else dead_after)
            if method.recorded:  # an unknown method may be a long one
                connection.unanswered += 1
        if now + patience < connection.overdue_at:
            connection.overdue_at = now + patience
        return connection

    def choices(self, picked: Connection, key: bytes | None) -> list[Connection]:
        """Where a call may go if the server of `picked` is full. Affinity still holds."""
        if self.effects.repick:
            self._sort()
        if key is not None:
            return [each for each in self._candidates if each is picked]
        return self._candidates

    def end(
        self, connection: Connection, method: MethodStats, started: float, now: float, code: StatusCode | None
    ) -> None:
        """With no `code`, the attempt says nothing about the backend."""
        self.pool.used_at = connection.used_at = now
        connection.open_calls -= 1
        connection.open_unary -= method.unary
        if code is _OK:
            self.successes += 1
            connection.answered_at = method.succeeded_at = now
            connection.unanswered = 0
            if started > connection.newest_answered:
                connection.newest_answered = started
            connection.overdue_at = now + RECHECK if connection.open_unary else _NEVER
            if connection.silence or connection.broken:
                self.liveness.heard(connection, now)
            if self.outliers.runs:
                self.outliers.succeeded(connection, started)
            self._picker.done(connection, method, code, started, now)
            if method.unary:
                connection.latency = took = now - started
                method.record(took)
        elif code is None:
            if method.unary and connection.unanswered:
                connection.unanswered -= 1
            if not connection.open_calls:
                connection.overdue_at = _NEVER
        elif connection.phase is not _RETIRED:
            if code not in UNANSWERED:
                self.liveness.heard(connection, now)
            elif code is StatusCode.DEADLINE_EXCEEDED and method.unary and not method.recorded:
                connection.unanswered += 1
            self._picker.done(connection, method, code, started, now)
            self.outliers.failed(connection, method, code, now, self.successes)
        if connection.phase is _RETIRED:
            self.pool.release(connection)

    def advance(self, now: float, *, watched: bool) -> float:
        """Act on what is due, and return when to advance again."""
        pool = self.pool
        wake = self.liveness.advance(now)
        if pool.active:
            wake = min(wake, pool.advance(now, self.outages.longest_redial(now)))
        if pool.ready or not pool.active:
            self.outages.since = _NEVER
        if self.effects.repick:
            self._sort()
        busy = any(each.open_calls for each in (*pool.ready, *pool.retired)) or now - pool.used_at < POLL
        self.polling = busy or (watched and pool.active)
        return min(wake, now + POLL) if self.polling else wake

    def close(self, now: float) -> None:
        self.liveness.close()
        self.pool.close(now)
        self.pool.used_at = -_NEVER

    def _sort(self) -> None:
        """Give the picker the best class of ready connections that is not empty."""
        best = min(map(_class_of, self.pool.ready), default=None)
        self._candidates = [each for each in self.pool.ready if _class_of(each) == best]
        self.effects.repick = False
        self._picker.update(self._candidates)
        self.outliers.forget_the_departed()


def _class_of(connection: Connection) -> tuple[bool, bool, bool, int]:
    subchannel = connection.subchannel
    out = subchannel.failing or connection.silence >= Silence.UNRESPONSIVE
    return out, not connection.trusted, not subchannel.wanted, subchannel.endpoint.priority
