"""Where a call goes after a server with `Admission` has had no room for it. No I/O.

1. It tries one more server. If that is full too, it takes a place in the lines of several, and goes to the
   first that has a worker for it.
2. A worker idles for a round trip while it is kept. So where round trips are long beside calls, whether from
   distance or from a shortage of CPU, the call takes no places and stays at the better of the two.
3. Where the lines of several servers are all long, the choice gains little. The call stays at the best, and
   for a while later calls ask to be refused only by a longer line. So extra traffic shrinks as load grows.
4. A server without `Admission` never refuses, and would drown in what the others send on. So it gets no such
   call once it has answered without a greeting, and never a header or a place.
5. Servers in the channel's zone come first, but half of the places are taken in other zones.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol
from weakref import WeakSet

from grpc_steady._support.wire import DEFAULT_PATIENCE, GREETINGS, Full

STAY = math.inf
LARGE_REQUEST = 64 * 1024  # HTTP/2's first window: more than this takes longer to send than to ask first

_TRIES = 2
_PLACES = 4  # more gain next to nothing
_MOST_OPEN_PLACES = 128  # on a sync channel each takes a thread
_ROUND_TRIPS_IN_A_CALL = 8  # with fewer, kept workers idle for longer than places save
_PATIENCE_IN_ROUND_TRIPS = 2  # what a search takes
_ROUND_TRIPS_KEPT = 9  # their median passes over a few pauses
_LONG_LINE = 8  # calls for each worker, which a fleet with time to spare seldom has
_LONGER_LINE = 1.5  # times the usual one
_RECENT = 1.0  # seconds for which a refusal says that the next call may well be refused too
_MEMORY = 60.0  # seconds after the last refusal, from when calls are sent as if there had been none
_PLACE_LIFE = 3 * _LONG_LINE  # in calls; by then the servers are stuck or frozen
_LEAST_PLACE_LIFE = 1.0


class Peer(Protocol):
    """What a search needs of a connection."""

    open_calls: int
    admitter: str | None
    greetings_due: int
    keeps_places: bool


@dataclass(frozen=True, slots=True)
class Send[C]:
    connection: C
    patience: float | None


@dataclass(frozen=True, slots=True)
class TakePlaces[C]:
    connections: Sequence[C]
    cost: float

    def until(self, now: float, deadline: float) -> float:
        """They are given up while a server can still run the call, or say in time that it cannot."""
        life, left = max(_PLACE_LIFE * self.cost, _LEAST_PLACE_LIFE), deadline - now
        return now + min(life, max(left - self.cost, left / 2))


def greeted(connection: Peer, server: str | None) -> None:
    """It has answered, and named its `Admission` or not."""
    if server is None:
        connection.greetings_due -= 1
    else:
        # Behind a proxy that balances calls, a ticket would not find its way back.
        connection.keeps_places &= connection.admitter in (None, server)
        connection.admitter, connection.greetings_due = server, 0


class Fleet:
    """What one channel has learnt from refusals. `choices` are the connections that a call may use."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.matters_until = -math.inf
        """After this, a first attempt need not ask for its `first_step`."""
        self.round_trip = 0.0
        self.open_places = 0
        self.refused_methods: WeakSet[object] = WeakSet()
        self._round_trips: deque[float] = deque(maxlen=_ROUND_TRIPS_KEPT)
        self._latest = Full("", 1, 0, 0, 0, overloaded=False, even=False)
        self._refused_at = self._long_lines_until = -math.inf
        self._long_line = 0.0

    def first_step[C: Peer](
        self, picked: C, choices: Sequence[C], large: bool, now: float
    ) -> Send[C] | TakePlaces[C]:
        if picked.admitter is None:
            return Send(picked, None)
        if large and not self.places_pay(now):
            return Send(picked, STAY)
        if (
            large
            and now - self._refused_at < _RECENT
            and (places := self.places([picked, *self.shuffled(choices)]))
        ):
            return places
        # Calls of even cost end in the order in which they began, which is the order of round robin.
        own_limit = self._latest.workers if self._latest.even else math.inf
        if any(each.open_calls < own_limit and _is_elsewhere(each, (picked.admitter,)) for each in choices):
            return Send(picked, self.patience(now))
        return Send(picked, STAY)

    def refused(self, connection: Peer, full: Full, took: float, now: float) -> None:
        greeted(connection, full.server)
        self._round_trips.append(max(took - full.held, 0))
        self.round_trip = sorted(self._round_trips)[(len(self._round_trips) - 1) // 2]
        self._latest, self._refused_at, self.matters_until = full, now, now + _MEMORY

    def found_long_lines(self, shortest: float, now: float) -> None:
        self._long_line, self._long_lines_until = shortest, now + max(_RECENT, 2 * shortest)

    def patience(self, now: float) -> float | None:
        patience = _PATIENCE_IN_ROUND_TRIPS * self.round_trip
        if now < self._long_lines_until:
            patience += _LONGER_LINE * self._long_line
        return patience if patience > DEFAULT_PATIENCE else None

    def places_pay(self, now: float) -> bool:
        latest = self._latest
        quick = self.round_trip * _ROUND_TRIPS_IN_A_CALL < latest.cost
        return quick and not latest.overloaded and now >= self._long_lines_until

    def places[C: Peer](self, by_preference: Sequence[C]) -> TakePlaces[C] | None:
        by_server: dict[str, C] = {}
        for connection in by_preference:
            if connection.admitter and connection.keeps_places and len(by_server) < _PLACES:
                by_server.setdefault(connection.admitter, connection)
        if len(by_server) < 2 or self.open_places >= _MOST_OPEN_PLACES:
            return None
        return TakePlaces(list(by_server.values()), self._latest.cost)

    def shuffled[C](self, choices: Sequence[C]) -> list[C]:
        return self.random.sample(choices, len(choices))


class Search[C: Peer]:
    """One call's way to a worker. It ends, because every step but the last uses up a try or the places."""

    def __init__(self, fleet: Fleet, large: bool, is_far: Callable[[C], bool] = lambda _: False) -> None:
        self._fleet, self._large, self._is_far = fleet, large, is_far
        self._refusals: dict[C, Full] = {}
        self._tries = 0
        self.took_places = False

    def refused(self, connection: C, full: Full, took: float, now: float) -> None:
        self._fleet.refused(connection, full, took, now)
        self._refusals[connection] = full
        self._tries += 1

    def next_step(self, choices: Sequence[C], now: float) -> Send[C] | TakePlaces[C]:
        fleet, refusals = self._fleet, self._refusals
        full = sorted((each for each in refusals if each in choices), key=lambda each: refusals[each].wait)
        servers = {refusal.server for refusal in refusals.values()}
        others = [each for each in fleet.shuffled(choices) if _is_elsewhere(each, servers)]
        others.sort(key=lambda each: (self._is_far(each), each.open_calls))
        if not full:
            return _send((others or choices)[0], STAY)
        best = refusals[full[0]]
        if best.overloaded or self.took_places:
            return _send(others[0], STAY) if others and best.overloaded else Send(full[0], STAY)
        if best.wait > _LONG_LINE * best.cost:
            if others and self._tries < _PLACES and not self._large:
                return _send(others[0], fleet.patience(now))
            fleet.found_long_lines(best.wait, now)
        elif fleet.places_pay(now):
            places = fleet.places(self._mixed([*others, *full]))
            unheard = [each for each in others if each.admitter is None]
            if others and self._tries < _TRIES and not (self._large and places):
                return _send(others[0], fleet.patience(now))
            if unheard and self._tries < _PLACES and not self._large:
                return Send(unheard[0], None)
            if places:
                return places
        elif others and self._tries < _TRIES and not self._large:
            return _send(others[0], best.wait + fleet.round_trip)
        return Send(full[0], STAY)

    def _mixed(self, connections: Sequence[C]) -> list[C]:
        near = [each for each in connections if not self._is_far(each)]
        return [*near[: _PLACES // 2], *filter(self._is_far, connections), *near[_PLACES // 2 :]]


def _is_elsewhere(connection: Peer, full_servers: Collection[str]) -> bool:
    """Whether it leads to another server that has `Admission`, or that has yet to answer."""
    if connection.admitter is None:
        return connection.greetings_due == GREETINGS
    return connection.admitter not in full_servers


def _send[C: Peer](connection: C, patience: float | None) -> Send[C]:
    return Send(connection, patience if connection.admitter else None)
