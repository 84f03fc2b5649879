"""The pool, the rotation and the picker as an attempt meets them: at its start and at its end."""

import math
from collections.abc import Sequence
from random import Random

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Phase
from grpc_steady._balancer.latency import LEAST_PATIENCE
from grpc_steady._balancer.outbox import Outbox
from grpc_steady._balancer.picker import Picker
from grpc_steady._balancer.pool import Pool
from grpc_steady._balancer.rotation import FIRST_RECHECK, Rotation
from grpc_steady._call.budget import Budgets, Totals
from grpc_steady._call.route import Route
from grpc_steady._policy.options import Settings

# Codes that speak against a backend. The others are about the request, the caller or the load.
_BACKEND_FAULTS = (StatusCode.UNAVAILABLE, StatusCode.INTERNAL, StatusCode.UNKNOWN, StatusCode.DATA_LOSS)
_UNANSWERED = (StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED)
_OK, _RETIRED = StatusCode.OK, Phase.RETIRED  # enum members are slow to look up

# With more calls open than this, answers are expected that much closer together.
_CROWD = 3


class Balancer:
    def __init__(self, target: str, settings: Settings, random: Random) -> None:
        policy = settings.policy
        self.outbox = Outbox(target)
        self.totals = Totals()
        self.rotation = Rotation(self.outbox, self.totals, heartbeats=policy.heartbeat is not None)
        self.pool = Pool(settings, self.outbox, self.rotation, random)
        self.budgets = Budgets(policy.retry_budget, policy.hedge_budget, self.totals)
        self._picker = Picker(policy.balance, random)

    def pick(self, route: Route, now: float, tried: Sequence[Connection] = ()) -> Connection | None:
        rotation, pool = self.rotation, self.pool
        if rotation.on_trial and route.can_test_backends and not tried:
            return rotation.take_trial(now)
        while among := rotation.candidates:
            if tried:
                among = [connection for connection in among if connection not in tried] or among
            connection = among[0] if len(among) == 1 else self._picker.pick(among, route, now)
            # Both are judged here as well as on a timer, which does not run while the process is paused.
            # A silent stream does not stop a NAT from forgetting the flow, and retiring does not cut it.
            if now - connection.used_at >= pool.idle_timeout and not connection.open_unary:
                pool.retire_idle(connection, now)
            elif now >= connection.overdue_at:
                rotation.doubt(connection, now)
            else:
                return connection
        pool.use(now)
        return None

    def begin(self, connection: Connection, route: Route, now: float) -> None:
        self.pool.used_at = connection.used_at = now
        connection.open_calls += 1
        patience = FIRST_RECHECK
        if route.unary:
            connection.open_unary = crowd = connection.open_unary + 1
            patience = route.latency.patience
            if crowd > _CROWD:
                patience = max(patience * _CROWD / crowd, LEAST_PATIENCE)
        if now + patience < connection.overdue_at:
            connection.overdue_at = now + patience

    def end(self, connection: Connection, route: Route, started: float, now: float, code: StatusCode) -> None:
        self.pool.used_at = connection.used_at = now
        connection.open_calls -= 1
        connection.open_unary -= route.unary
        if code is _OK:
            self.totals.successes += 1
            route.succeeded_at, connection.erred = now, False
            rotation = self.rotation
            rotation.heard(connection, now)
            if connection.failures:
                rotation.succeeded(connection, started)
            if route.unary:
                connection.latency = took = now - started
                self._picker.note_time(connection, route.latency, started, now)
                route.latency.record(took)
        elif code in _UNANSWERED:
            if route.unary and now - started > route.latency.slow:
                self._picker.note_time(connection, route.latency, started, now)
        elif connection.phase is not _RETIRED:
            self.rotation.heard(connection, now)
            connection.erred = True
            if code in _BACKEND_FAULTS:
                self._picker.note_failure(connection, now)
                self.rotation.failed(connection, route.succeeded_at, now)
        if connection.phase is _RETIRED and not connection.open_calls:
            self.pool.release(connection)

    def advance(self, now: float) -> float:
        return min(self.rotation.advance(now) if self.pool.active else math.inf, self.pool.advance(now))
