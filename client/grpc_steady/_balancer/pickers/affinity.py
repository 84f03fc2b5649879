"""Sends calls with the same key to the same backend, in every process.

Each key ranks the backends by rendezvous hashing, so a backend that comes or goes moves only its own keys.
A call goes to the first that is neither down nor far behind. Calls with no key are left to another picker.
"""

import math
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Subchannel
from grpc_steady._balancer.dialing import is_promising
from grpc_steady._balancer.method import MethodStats
from grpc_steady._balancer.pickers.picker import Picker
from grpc_steady._balancer.pool import Pool

_MASK, _MIX = 2**64 - 1, 0x9E3779B97F4A7C15  # the multiplier is 2**64 over the golden ratio
_RANKS_KEPT = 100_000  # of all remembered keys together: about a megabyte
_CALLS_BEHIND = 2  # leaving sooner costs more in cache misses than it saves in waiting
_SLOW_RUN = 3  # so many slow answers in a row are a queue of other clients' calls, and not misses
_NORM_DRIFT = 1.001  # for each call, so that a method that has become slower is not for ever "behind"


class Affinity:
    def __init__(self, pool: Pool, others: Picker) -> None:
        self._pool, self._others = pool, others
        self._backends: dict[Subchannel, tuple[int, int]] = {}  # the hash of each, and its weight
        self._rankings: dict[bytes, list[Subchannel]] = {}
        self._usable: set[Connection] = set()
        self._slow: dict[MethodStats, float] = {}
        self._slow_runs = Counter[Subchannel]()

    def update(self, connections: Sequence[Connection]) -> None:
        self._others.update(connections)
        self._usable = set(connections)
        backends, seen = {}, Counter[str]()
        for subchannel in self._pool.subchannels:
            if subchannel.wanted:
                name = min(subchannel.endpoint.addresses)
                seen[name] += 1
                backends[subchannel] = _hash(f"{name}/{seen[name]}".encode()), subchannel.endpoint.weight
        if backends != self._backends:
            self._backends, self._rankings = backends, {}
            self._slow_runs.clear()

    def pick(
        self, method: MethodStats, now: float, tried: Sequence[Connection], key: bytes | None
    ) -> Connection | None:
        if key is None:
            return self._others.pick(method, now, tried, key)
        fallback = None
        for subchannel in self._rankings.get(key) or self._rank(key):
            connection = subchannel.connection
            if connection is None:
                if fallback is None and is_promising(subchannel, now):
                    return None
            elif connection in self._usable and connection not in tried:
                if not (connection.open_unary and self._is_behind(connection, method)):
                    return connection
                fallback = fallback or connection
        return fallback or self._others.pick(method, now, tried, key)

    def _rank(self, key: bytes) -> list[Subchannel]:
        if len(self._rankings) * len(self._backends) > _RANKS_KEPT:
            self._rankings.clear()
        own = _hash(key)

        def distance(subchannel: Subchannel) -> float:
            theirs, weight = self._backends[subchannel]
            mixed = (own ^ theirs) * _MIX & _MASK
            return -math.log((((mixed ^ mixed >> 32) * _MIX & _MASK) + 1) / (_MASK + 2)) / weight

        ranking = sorted(self._backends, key=distance)
        if len(key) <= 256:  # a key may be a whole document
            self._rankings[key] = ranking
        return ranking

    def _is_behind(self, connection: Connection, method: MethodStats) -> bool:
        """Many calls alone do not show it: a server may run them side by side."""
        run = self._slow_runs.get(connection.subchannel, 0)
        if run >= _SLOW_RUN:
            return True
        if connection.open_unary < _CALLS_BEHIND or not (run or (connection.silence and method.recorded)):
            return False
        others = sum(each.open_unary for each in self._usable) - connection.open_unary
        return connection.open_unary >= _CALLS_BEHIND + 2 * others / max(len(self._usable) - 1, 1)

    def done(
        self, connection: Connection, method: MethodStats, code: StatusCode, started: float, now: float
    ) -> None:
        # The method's own idea of slow follows a hot key's queue, so the lowest is kept.
        slow = self._slow.get(method, math.inf) * _NORM_DRIFT
        self._slow[method] = slow if slow < method.slow else method.slow
        if now - started > slow:
            self._slow_runs[connection.subchannel] += 1
        elif self._slow_runs:
            del self._slow_runs[connection.subchannel]
        self._others.done(connection, method, code, started, now)


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())
