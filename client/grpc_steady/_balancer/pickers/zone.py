"""Keeps calls in the client's zone while a backend there has room.

A backend has none while its answer is overdue, just after it refused a call for load, or while it has as
many of our calls open as it has been seen to take without queueing them.
"""

from collections.abc import Sequence

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Subchannel
from grpc_steady._balancer.limit import OVERLOAD, AdaptiveLimit
from grpc_steady._balancer.method import MethodStats
from grpc_steady._balancer.pickers.picker import Picker

_FIRST_LIMIT = 4  # a small thread pool
_FULL_FOR = 1.0  # after a refusal: trying again may cost a call


class Zone:
    def __init__(self, zone: str, near: Picker, far: Picker) -> None:
        self._zone, self._near, self._far = zone, near, far
        self._nearby: Sequence[Connection] = ()
        self._distant: Sequence[Connection] = ()
        self._limit = AdaptiveLimit(_FIRST_LIMIT)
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
        if not self._distant or self._has_room(near, method, now, tried):
            return near
        for other in self._nearby:
            if other is not near and self._has_room(other, method, now, tried):
                return other
        far = self._far.pick(method, now, tried, key)
        return near if far is None or (far.open_unary > near.open_unary and far.silence) else far

    def _has_room(
        self, near: Connection, method: MethodStats, now: float, tried: Sequence[Connection]
    ) -> bool:
        if near.silence or near in tried or (method.unary and near.open_unary + 1 > self._limit.value):
            return False
        return not self._full_until or now >= self._full_until.get(near.subchannel, now)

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
