"""Sends calls with the same key to the same backend, in every process.

Each key ranks the backends by rendezvous hashing, so a backend that comes or goes moves only its own keys.
A call goes to the first that is neither down nor far behind. Calls with no key are left to another picker.
For a while after a backend has had a queue, it keeps only a part of the calls with its hottest key.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Subchannel
from grpc_steady._balancer.dialing import is_promising
from grpc_steady._balancer.method import MethodStats
from grpc_steady._balancer.pickers.picker import Picker
from grpc_steady._balancer.pool import Pool

_MASK, _MIX = 2**64 - 1, 0x9E3779B97F4A7C15  # the multiplier is 2**64 over the golden ratio
_RANKS_KEPT = 100_000  # of all remembered keys together: about a megabyte
_LONGEST_KEY_KEPT = 256  # a key may be a whole document
_CALLS_BEHIND = 2  # leaving sooner costs more in cache misses than it saves in waiting
_BEYOND_LUCK = 1e-5  # a run of slow answers this unlikely is a queue, and not misses or dear calls
_LEAST_CHANCE, _CHANCE_WEIGHT = 0.1, 1 / 16  # of a slow answer; so a run has five at least
_HOLD, _LONGEST_HOLD = 10, 60.0  # times as long as the queue was seen to last, and in seconds
_KEPT_AT_HOME = 3  # one in so many of a hot key's calls
_NORM_DRIFT = 1.001  # for each call, so that a method that has become slower is not for ever "behind"


@dataclass(slots=True)
class _Norm:
    """What is slow for a method, and how often an answer is slow where the one before it was not."""

    slow: float = math.inf
    chance: float = 0.5


@dataclass(slots=True)
class _Queue:
    """The signs of one at a backend."""

    luck: float = 1.0
    """The chance of its present run of slow answers."""
    since: float = 0.0
    held_until: float = -math.inf
    last_key: bytes | None = None
    repeats: int = 0

    def sheds(self, key: bytes) -> bool:
        """A key that comes again and again is the cause, and the one for which a miss elsewhere pays."""
        self.repeats = self.repeats + 1 if key == self.last_key else 0
        self.last_key = key
        return self.repeats > 1 and self.repeats % _KEPT_AT_HOME > 0


class Affinity:
    def __init__(self, pool: Pool, others: Picker) -> None:
        self._pool, self._others = pool, others
        self._backends: dict[Subchannel, tuple[int, int]] = {}  # the hash of each, and its weight
        self._rankings: dict[bytes, list[Subchannel]] = {}
        self._usable: set[Connection] = set()
        self._norms: defaultdict[MethodStats, _Norm] = defaultdict(_Norm)
        self._queues: dict[Subchannel, _Queue] = {}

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
            self._queues.clear()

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
                if not (
                    (self._queues or connection.silence) and self._is_behind(connection, method, key, now)
                ):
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
        if len(key) <= _LONGEST_KEY_KEPT:
            self._rankings[key] = ranking
        return ranking

    def _is_behind(self, connection: Connection, method: MethodStats, key: bytes, now: float) -> bool:
        """Many calls alone do not show it: a server may run them side by side."""
        queue = self._queues.get(connection.subchannel)
        if queue and now < queue.held_until and queue.sheds(key):
            return True
        if queue and queue.luck < _BEYOND_LUCK and connection.open_unary:
            return True
        if not (connection.silence and method.recorded):
            return False
        others = sum(each.open_unary for each in self._usable) - connection.open_unary
        return connection.open_unary >= _CALLS_BEHIND + 2 * others / max(len(self._usable) - 1, 1)

    def done(
        self, connection: Connection, method: MethodStats, code: StatusCode, started: float, now: float
    ) -> None:
        norm, queue = self._norms[method], self._queues.get(connection.subchannel)
        # The method's own idea of slow follows a hot key's queue, so the lowest is kept.
        lowest = norm.slow * _NORM_DRIFT
        norm.slow = lowest if lowest < method.slow else method.slow
        slow = now - started > norm.slow
        if queue is None or queue.luck == 1:
            norm.chance += (slow - norm.chance) * _CHANCE_WEIGHT
        if slow:
            queue = queue or self._queues.setdefault(connection.subchannel, _Queue())
            if queue.luck == 1:
                queue.since = now
            queue.luck *= max(norm.chance, _LEAST_CHANCE)
            if queue.luck < _BEYOND_LUCK:
                hold = min(_HOLD * (now - queue.since), _LONGEST_HOLD)
                queue.held_until = max(queue.held_until, now + hold)
        elif queue:
            queue.luck = 1
            if now >= queue.held_until:
                del self._queues[connection.subchannel]
        self._others.done(connection, method, code, started, now)


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())
