"""Keeps calls in the client's zone while a backend there has room.

A backend has none while its answer is overdue, just after it refused a call for load, or while it has as many
of our calls open as a limit allows. The limit falls while the zone answers more slowly than other zones do,
so calls queue at home hardly longer than they would anywhere.
"""

import math
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Sequence
from random import Random

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Subchannel
from grpc_steady._balancer.limit import OVERLOAD
from grpc_steady._balancer.method import NOISE, WINDOW, MethodStats
from grpc_steady._balancer.pickers.picker import Picker

_OK = StatusCode.OK
_FIRST_LIMIT = 2  # low, so that the first calls show the unloaded latency
_LOWEST_LIMIT = 0.1  # with many clients even one call from each may be too many, so it becomes a chance
_FULL_FOR = 1.0  # after a refusal: trying again may cost a call

_ALIKE = 1.1  # times that differ by less are a tie
_FIRST_SAMPLES = 3
_FAR_BEHIND = 1.5  # times the norm's slowest call, or more if its calls vary by more
_WEIGHT = 1 / 8  # of one call in the recent lateness
_TOLERATED, _CROWDED = 0.25, 0.6  # latenesses; with equal costs, the share of calls that queue
_CROWDED_FOR = 20.0  # for so long the limit moves in small steps, and afterwards it doubles again
_GAIN, _MOST_STEP = 0.5, 0.15  # by which it moves in a round trip, and for one call


class _Norm:
    """What a method takes when there is room: its first calls at home, and then its latest to other zones.

    Calls are compared with it by rank, as in the Mann-Whitney test, which holds however widely costs vary.
    """

    def __init__(self) -> None:
        self._samples: deque[float] = deque(maxlen=WINDOW)
        self._sorted: list[float] = []
        self._at_home: deque[float] = deque(maxlen=WINDOW)
        self._recent = 0.0
        self._far_behind = math.inf

    def add(self, *times: float) -> None:
        self._samples += times
        self._sorted = norm = sorted(self._samples)
        if len(norm) >= _FIRST_SAMPLES:
            spread = (norm[-1] + NOISE) / (norm[len(norm) // 4] + NOISE)
            self._far_behind = norm[-1] * max(_FAR_BEHIND, spread) + NOISE

    def judge(self, took: float) -> tuple[float, bool]:
        """Return the lateness of a call at home, and whether it shows a queue.

        Lateness is the share of the norm's calls that were quicker, less the share that were slower.
        """
        norm, lateness = self._sorted, 0.0
        if (count := len(norm)) >= _FIRST_SAMPLES:
            quicker = bisect_left(norm, (took - NOISE) / _ALIKE)
            lateness = (quicker + bisect_left(norm, took * _ALIKE + NOISE)) / count - 1
        self._recent = recent = self._recent + (lateness - self._recent) * _WEIGHT
        self._at_home.append(took)
        if took > self._far_behind or (recent > _CROWDED and lateness > _CROWDED):
            return lateness, True
        if count < WINDOW and recent < _TOLERATED:
            self.add(took)
        elif recent < -_CROWDED:  # the work has become quicker, or the other zones are far away
            self._recent = 0
            self.add(*self._at_home)
        return lateness, False


class Zone:
    def __init__(self, zone: str, near: Picker, far: Picker, random: Random) -> None:
        self._zone, self._near, self._far = zone, near, far
        self._nearby: Sequence[Connection] = ()
        self._distant: Sequence[Connection] = ()
        self._limit: float = _FIRST_LIMIT
        self._norms: defaultdict[MethodStats, _Norm] = defaultdict(_Norm)
        self._cut_at = -math.inf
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
        if not self._distant or not (
            near.open_unary or near.silence or tried or self._full_until or self._limit < 1
        ):
            return near
        limit = self._limit - self._random() if method.unary else math.inf
        for each in (near, *self._nearby):
            full = each.open_unary > limit or now < self._full_until.get(each.subchannel, now)
            if not (full or each.silence or each in tried):
                return each
        far = self._far.pick(method, now, tried, key)
        return near if far is None or (far.open_unary > near.open_unary and far.silence) else far

    def done(
        self, connection: Connection, method: MethodStats, code: StatusCode, started: float, now: float
    ) -> None:
        if connection.subchannel.endpoint.zone != self._zone:
            self._far.done(connection, method, code, started, now)
            if code is _OK and method.unary:
                self._norms[method].add(now - started)
            return
        self._near.done(connection, method, code, started, now)
        if code is _OK and method.unary:
            lateness, queued = self._norms[method].judge(now - started)
            in_use, backends = connection.open_unary + 1, len(self._nearby) or 1
            if queued and started > self._cut_at:
                self._cut_at, self._limit = now, min(self._limit, in_use) / 2
            if now < self._cut_at + _CROWDED_FOR:
                limit = min(self._limit, 2 * in_use + 1)
                step = min(_GAIN / (limit * backends), _MOST_STEP)
                self._limit = max(limit * (1 + step * (_TOLERATED - lateness)), _LOWEST_LIMIT)
            elif self._limit < in_use + 1:
                self._limit += 1 / backends
        elif code in OVERLOAD:
            self._full_until[connection.subchannel] = now + _FULL_FOR
