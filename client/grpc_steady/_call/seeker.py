"""Carries out one call's `Search`: counts its attempts where the search says, and holds its places."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.dispatcher import Dispatcher
from grpc_steady._call.request import Metadata
from grpc_steady._call.route import Route
from grpc_steady._call.search import LARGE_REQUEST, STAY, Search, Send, TakePlaces
from grpc_steady._support import wire

# It gets the ticket, or else the code with which the place ended.
type Answered = Callable[[str | StatusCode], None]
# It opens a place's stream, with a timeout and more headers, and returns what cancels it.
type OpenPlace = Callable[[Connection, float, Metadata, Answered], Callable[[], object]]

# Any other code is from something in front of `Admission` that turns places away, such as auth by method.
_USUAL_ENDS = (StatusCode.OK, StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED, StatusCode.UNAVAILABLE)
_TIME_TO_REDEEM = 1.0  # by which a place's stream outlasts the wait for it


@dataclass(eq=False)
class _Place:
    connection: Connection
    cancel: Callable[[], object] | None = None
    answer: str | StatusCode | None = None


class Seeker:
    """Its methods need the channel's lock, but for `take_places`, `leave_places` and `end`."""

    _last: Connection
    """Where the call was last refused, or would have gone."""

    def __init__(self, core: Dispatcher, route: Route, size: int, key: bytes | None, deadline: float) -> None:
        self._core, self._route, self._key, self._deadline = core, route, key, deadline
        self._large = size > LARGE_REQUEST
        self._search: Search[Connection] = Search(core.fleet, self._large, partial(_is_far, core))
        self._places: list[_Place] = []
        self._redeeming: _Place | None = None
        self._unopened = False
        self.waits_until = -math.inf
        """It holds places, and gives them up then."""
        self.is_searching = False
        """The next attempt is its to place."""
        self._headers: Metadata = ()

    def first(self, picked: Connection, now: float) -> Connection | None:
        """Keep the first attempt, which has been counted on `picked`, or take places in its stead."""
        if self._route.streams_requests:
            return picked
        choices = self._choices(picked)
        # Until a method has been refused, it may be one that needs no worker.
        large = self._large and self._route.stats in self._core.fleet.refused_methods
        if large:  # it may take places while its zone has room
            choices = [each for each in choices if _is_far(self._core, each) == _is_far(self._core, picked)]
        step = self._core.fleet.first_step(picked, choices, large, now)
        if isinstance(step, Send):
            self._headers = _headers(step.patience)
            return picked
        self._core.end(picked, self._route, now, None)
        self._plan_places(step, now)
        return None

    def refused(self, connection: Connection, full: wire.Full, started: float, now: float) -> None:
        self._search.refused(connection, full, now - started, now)
        self._core.fleet.refused_methods.add(self._route.stats)
        self._last = connection

    def begin(self, now: float) -> Connection | None:
        """Count the next attempt. With None, the call waits for its places if it has any."""
        if self.waits_until > -math.inf:
            for place in self._places:
                if isinstance(place.answer, str) and place.connection in self._choices(place.connection):
                    self._redeeming, self.waits_until = place, -math.inf
                    return self._begin_on(place.connection, ((wire.TICKET_HEADER, place.answer),), now)
            if now < self.waits_until and any(place.answer is None for place in self._places):
                return None
            self.waits_until = -math.inf
        if not (choices := self._choices(self._last)):
            return None
        step = self._search.next_step(choices, now)
        if isinstance(step, Send):
            return self._begin_on(step.connection, _headers(step.patience), now)
        self._plan_places(step, now)
        return None

    def attempt_begun(self) -> Metadata:
        """Return the headers for it."""
        headers, self._headers, self.is_searching = self._headers, (), False
        return headers

    def take_places(self, open_place: OpenPlace, on_answer: Callable[[], None]) -> None:
        with self._core.lock:
            places, self._unopened = list(self._places) if self._unopened else [], False
            timeout = self.waits_until - self._core.now() + _TIME_TO_REDEEM
        for place in places:
            answered = partial(self._answered, place, on_answer)
            try:
                cancel = open_place(place.connection, timeout, wire.places_header(len(places)), answered)
            except ValueError, RuntimeError:  # its connection has closed, or there is no thread for it
                answered(StatusCode.CANCELLED)
                continue
            with self._core.lock:
                place.cancel = cancel
                wanted = self._is_wanted(place)
            if not wanted:
                cancel()
            if self.waits_until == -math.inf:
                break

    def leave_places(self) -> None:
        """Give up those that are of no more use. The one whose ticket is under way keeps its worker."""
        if self._places:  # soon, so that the call for which a worker idles leaves first
            self._core.runtime.call_soon(self._cancel_unwanted)

    def end(self) -> None:
        with self._core.lock:
            self._redeeming, self.waits_until = None, -math.inf
        if self._places:
            self._cancel_unwanted()

    def _cancel_unwanted(self) -> None:
        with self._core.lock:
            unwanted = [place for place in self._places if not self._is_wanted(place)]
            self._places = [place for place in self._places if place not in unwanted]
            self._core.fleet.open_places -= len(unwanted)
        for place in unwanted:
            if place.cancel is not None:
                place.cancel()

    def _is_wanted(self, place: _Place) -> bool:
        return place is self._redeeming or self.waits_until > -math.inf

    def _answered(self, place: _Place, on_answer: Callable[[], None], answer: str | StatusCode) -> None:
        with self._core.lock:
            place.answer = answer
            if not (isinstance(answer, str) or answer in _USUAL_ENDS):
                place.connection.keeps_places = False
            waiting = self.waits_until > -math.inf
        if waiting:
            on_answer()

    def _plan_places(self, step: TakePlaces[Connection], now: float) -> None:
        self.is_searching = self._search.took_places = self._unopened = True
        self._places = [_Place(connection) for connection in step.connections]
        self._core.fleet.open_places += len(self._places)
        self.waits_until = step.until(now, self._deadline)
        self._last = step.connections[0]

    def _begin_on(self, wanted: Connection, headers: Metadata, now: float) -> Connection | None:
        connection = self._core.begin(self._route, now, self._deadline - now, (), self._key, wanted)
        if connection is wanted:
            self._headers = headers
        return connection

    def _choices(self, picked: Connection) -> list[Connection]:
        return self._core.balancer.choices(picked, self._key)


def is_final(headers: Metadata) -> bool:
    """Whether an attempt with these headers had nowhere else to go."""
    return headers == _headers(STAY) or any(name == wire.TICKET_HEADER for name, _ in headers)


def _is_far(core: Dispatcher, connection: Connection) -> bool:
    zone = core.settings.policy.zone
    return zone is not None and connection.subchannel.endpoint.zone != zone


def _headers(patience: float | None) -> Metadata:
    return () if patience is None else (wire.patience_header(patience),)
