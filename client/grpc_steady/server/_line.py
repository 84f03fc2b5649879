"""The rules of `Admission`, without I/O or a lock. A `Desk` carries them out.

1. A call that finds a free worker runs.
2. Otherwise it waits in line, unless its caller can try elsewhere and would wait here beyond its patience.
3. A call that cannot start in time for its deadline is refused, as soon as that is known. In an overload,
   so is one that would wait more than a moment.
4. A place stands in line for a call that is still in its client. At the front it gets a ticket, and a
   worker is kept for it briefly. The call that brings the ticket goes first.
5. A kept worker still goes to any call that is waiting here. So places can slow other places, but cannot
   keep a worker from work.
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from grpc_steady._support.wire import Full
from grpc_steady.server._costs import Costs
from grpc_steady.server._overload import Overload
from grpc_steady.server.events import Load, RefusalReason

DEFAULT_MAX_WAITING = 10_000  # a waiting call holds no thread, so this is about memory

_CHEAP = 0.005  # moving a call that costs less takes about as much CPU as serving it
_STUCK = 0.02  # a line of cheap calls that stands still for this long is behind a dear one
_FIRST_GUESS = 0.1  # of the cost, until calls have been timed; it only ever moves calls
_TIME_TO_REFUSE = 0.01  # so that a refusal gets back before the deadline
_KEEP = 0.25  # of a call's cost: twice the longest round trip at which a channel takes places
_LEAST_KEEP, _MOST_KEEP = 0.05, 1.0  # a client's pause for garbage collection; a frozen client's toll


class State(Enum):
    WAITING = auto()
    OFFERED = auto()  # a place that has its ticket
    ADMITTED = auto()
    REFUSED = auto()
    GONE = auto()


@dataclass(slots=True, eq=False, kw_only=True)
class Waiter:
    """A call or a place."""

    arrived: float
    deadline: float = math.inf
    method: str = ""
    caller: str | None = None
    """The nonce of a channel that understands a refusal."""
    patience: float = math.inf
    ticket: str | None = None
    share: float = 0
    """For a place, the chance that its call comes here. Its client holds places on other servers too."""
    state: State = State.WAITING
    due: float = math.inf
    """When `Line.look_at` must be called."""
    reason: RefusalReason | None = None
    full: Full | None = None


class Line:
    """After each step, `changed` has the waiters with a new state or a new `due`."""

    def __init__(self, workers: int, max_waiting: int, name: str, new_ticket: Callable[[], str]) -> None:
        self._workers, self._max_waiting = workers, max_waiting
        self.name, self._new_ticket = name, new_ticket
        self._running = 0
        self._calls: OrderedDict[Waiter, float] = OrderedDict()  # each with its likely cost
        self._places: OrderedDict[Waiter, None] = OrderedDict()
        self._work = self._shares = 0.0
        self._offers: dict[str | None, Waiter] = {}
        self._costs, self._overload = Costs(), Overload(workers)
        self._last_start = self._idle_counted = -math.inf
        self.changed: list[Waiter] = []

    def load(self, now: float) -> Load:
        self._count_idle(now)
        places = len(self._places) + len(self._offers)
        return Load(self._workers, self._running, len(self._calls), places, self._overload.is_on)

    def walk_in(self, now: float) -> bool:
        """Take a worker if there is plainly room, which needs no look at the call."""
        if self._running == self._workers or self._offers or self._overload.debt:
            return False
        self._running += 1
        self._last_start = now
        return True

    def finish(self, method: str, started: float, now: float) -> None:
        self._costs.add(method, now - started)
        self.give_back(now)

    def give_back(self, now: float) -> None:
        if self._overload.debt:
            self._count_idle(now)
        self._running -= 1
        if self._calls or self._places:
            self._fill(now)

    def add_call(self, call: Waiter, now: float) -> None:
        self._count_idle(now)
        place = self._offers.get(call.ticket)
        if place is not None:
            self._remove(place, State.GONE)
            call.arrived, call.patience = place.arrived, math.inf
        elif self._spare() <= 0 and (reason := self._objection(call, now)):
            self._refuse(call, reason, now)
            return
        if self._running < self._workers:
            self._admit(call, now)
        else:
            self._calls[call] = cost = self._costs.mean(call.method) or self._costs.mean() or 0
            self._work += cost
            self._calls.move_to_end(call, last=place is None)
            self._set_due(call, min(self._last_chance(call), now + max(call.patience, _STUCK)))
        self._fill(now)

    def add_place(self, place: Waiter, now: float) -> None:
        self._count_idle(now)
        if self._spare() <= 0 and (self._overload.is_on or len(self._places) >= self._max_waiting):
            self._remove(place, State.GONE)
            return
        self._places[place] = None
        self._shares += place.share
        self._fill(now)

    def leave(self, waiter: Waiter, now: float) -> None:
        """Its caller has cancelled it, or is gone."""
        if waiter.state in (State.WAITING, State.OFFERED):
            self._count_idle(now)
            self._remove(waiter, State.GONE)
            self._fill(now)

    def look_at(self, waiter: Waiter, now: float) -> None:
        self._count_idle(now)
        if waiter.state is State.OFFERED:
            # Its client is frozen or far behind, and would leave its other tickets unused too.
            for place in (waiter, *(each for each in self._places if each.caller == waiter.caller)):
                self._remove(place, State.GONE)
            self._fill(now)
        elif waiter.state is not State.WAITING:
            return
        elif now >= (last_chance := self._last_chance(waiter)):
            self._refuse(waiter, "deadline", now)
        elif waiter.patience < math.inf and self._last_start <= waiter.arrived:
            self._refuse(waiter, "busy", now)
        else:
            self._set_due(waiter, last_chance)

    def _objection(self, call: Waiter, now: float) -> RefusalReason | None:
        waiting, cost, left = len(self._calls), self._costs.mean(), call.deadline - now
        wait = self._wait(now)
        if self._running == self._workers:
            if waiting >= self._max_waiting:
                return "line full"
            if now + self._work / self._workers >= self._last_chance(call):
                return "deadline"
        if waiting and wait > self._overload.longest_wait(left):
            return "overload"
        if self._overload.is_on and call.deadline < math.inf:
            return None  # the others are likely to be as full
        worth_moving = cost is None or cost >= _CHEAP or self._standstill(now) >= _STUCK
        return "busy" if worth_moving and wait > call.patience else None

    def _fill(self, now: float) -> None:
        while self._running < self._workers:
            call, place = next(iter(self._calls), None), next(iter(self._places), None)
            if place and self._spare() > 0 and (call is None or place.arrived < call.arrived):
                self._offer(place, now)
            elif call is None:
                return
            elif now >= self._last_chance(call):
                self._refuse(call, "deadline", now)
            else:
                self._admit(call, now)

    def _admit(self, call: Waiter, now: float) -> None:
        self._remove(call, State.ADMITTED)
        self._running += 1
        self._last_start = now

    def _offer(self, place: Waiter, now: float) -> None:
        self._remove(place, State.OFFERED)
        place.ticket = self._new_ticket()
        place.due = now + min(max(_KEEP * self._cost(), _LEAST_KEEP), _MOST_KEEP)
        self._offers[place.ticket] = place

    def _refuse(self, call: Waiter, reason: RefusalReason, now: float) -> None:
        self._remove(call, State.REFUSED)
        if reason == "deadline":
            self._overload.lost(call.deadline - call.arrived)
        elif reason == "overload" and call.patience == math.inf:  # or it may yet be served elsewhere
            self._overload.shed()
        call.reason = reason
        times = self._wait(now), max(self._cost(), self._standstill(now)), now - call.arrived
        call.full = Full(self.name, self._workers, *times, self._overload.is_on, self._costs.are_even())

    def _remove(self, waiter: Waiter, state: State) -> None:
        if waiter.state is State.OFFERED:
            del self._offers[waiter.ticket]
        elif waiter in self._places:
            del self._places[waiter]
            self._shares = self._shares - waiter.share if self._places else 0
        else:
            cost = self._calls.pop(waiter, 0)
            self._work = self._work - cost if self._calls else 0
        waiter.state, waiter.due = state, math.inf
        self.changed.append(waiter)

    def _set_due(self, waiter: Waiter, due: float) -> None:
        waiter.due = due
        self.changed.append(waiter)

    def _count_idle(self, now: float) -> None:
        if self._overload.debt:
            idle = (self._workers - self._running) * (now - self._idle_counted)
            self._overload.idled(idle / (self._cost() or _CHEAP))
        self._idle_counted = now

    def _spare(self) -> int:
        return self._workers - self._running - len(self._offers)

    def _cost(self) -> float:
        cost = self._costs.mean()
        return _FIRST_GUESS if cost is None else cost

    def _wait(self, now: float) -> float:
        """What a new call can expect. A line that has stood still is likely to stand as long again."""
        ahead = len(self._calls) + self._shares
        return max((ahead + 1) * self._cost() / self._workers, self._standstill(now))

    def _standstill(self, now: float) -> float:
        return now - self._last_start if self._running == self._workers else 0

    def _last_chance(self, call: Waiter) -> float:
        """After this, not even the quickest of its method's recent calls would end in time."""
        return call.deadline - max(self._costs.least(call.method), _TIME_TO_REFUSE)
