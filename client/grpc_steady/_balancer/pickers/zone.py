"""Keeps calls in the client's zone while a backend there has room.

A backend has none while its answer is overdue, just after it refused a call for load, or while it has as
many of our calls open as it has been seen to take without queueing them.
"""

from collections.abc import Sequence
from random import Random

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Subchannel
from grpc_steady._balancer.limit import OVERLOAD, AdaptiveLimit
from grpc_steady._balancer.method import MethodStats
from grpc_steady._balancer.pickers.picker import Picker

_FIRST_LIMIT = 2  # low, so that the first calls show the unloaded latency
_LOWEST_LIMIT = 0.1  # with many clients even one call from each may be too many, so it becomes a chance
_FULL_FOR = 1.0  # after a refusal: trying again may cost a call


class Zone:
    def __init__(self, zone: str, near: Picker, far: Picker, random: Random) -> None:
        self._zone, self._near, self._far = zone, near, far
        self._nearby: Sequence[Connection] = ()
        self._distant: Sequence[Connection] = ()
        self._limit = AdaptiveLimit(_FIRST_LIMIT, _LOWEST_LIMIT)
        self._random = random.random
        self._full_until: dict[Subchannel, float] = {}

    def update(self, connections: Sequence[Connection]) -> None:
        self._nearby = [each for each in connections if each.subchannel.endpoint.zone == self._zone]
        self._distant = [each for each in connections if each.subchannel.endpoint.zone != self._zone]
        self._near.update(self._nearby)
        self._far.update(self._distant)
        self._full_until = {each: until for each, until in self._full_until.items() if each.wanted}

    def pick(
        self, method: MethodStats, now: float, tried: Sequence[Connection], key: bytes | None
    ) -> Connection | None:
        near = self._near.pick(method, now, tried, key) if self._nearby else None
        if near is None:
            return self._far.pick(method, now, tried, key)
        if not self._distant:
            return near
        limit = self._limit.value - self._random()
        for each in (near, *self._nearby):
            full = (method.unary and each.open_unary > limit) or now < self._full_until.get(
                each.subchannel, now
            )
            if not (full or each.silence or each in tried):
                return each
        far = self._far.pick(method, now, tried, key)
        return near if far is None or (far.open_unary > near.open_unary and far.silence) else far

    def done(
        self, connection: Connection, method: MethodStats, code: StatusCode, started: float, now: float
    ) -> None:
        if connection.subchannel.endpoint.zone != self._zone:
            self._far.done(connection, method, code, started, now)
            return
        self._near.done(connection, method, code, started, now)
        if method.unary:
            self._limit.done(method, now - started, code, connection.open_unary + 1)
        if code in OVERLOAD:
            self._full_until[connection.subchannel] = now + _FULL_FOR
