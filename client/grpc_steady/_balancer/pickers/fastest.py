"""Round robin, but a turn passes to a connection that is clearly better.

- A connection with calls open is compared with a random other one, by open calls.
- One whose answer is overdue, or that is slow for this method, is compared with all the others.
- A turn never passes to a backend that gives more errors: refusing calls is quick.

A backend is slow after a run of slow attempts that luck would give less than once in a thousand, going by
what the others take. It is then tried by one call now and then. It is pardoned by a quick answer, and also
when another backend turns slow, since that one may be queueing the calls that were kept from this one.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection, Subchannel
from grpc_steady._balancer.method import SLOW_FACTOR, WINDOW, MethodStats
from grpc_steady._balancer.pickers.picker import UNANSWERED
from grpc_steady._balancer.pickers.round_robin import RoundRobin

_OK = StatusCode.OK
_BEYOND_LUCK = 1e-3  # two slow attempts where the others have none
_FIRST_HOLD, _LONG_HOLD = 0.5, 5.0  # a backend that has warmed up is soon missed
_TURNS_A_TRIAL, _LONGEST_HOLD = 70, 60.0  # where calls are rare, trials stay under 1.5% of them
_OVERDUE_COST = 4  # an overdue connection counts as this many times as loaded
_ERROR_WEIGHT = 0.1  # an error rate is that of the last ten attempts or so
_ERROR_MARGIN = _ERROR_WEIGHT / 2  # one recent error more is a difference, and an old one is not
_ERRORS_FORGOTTEN = _ERROR_WEIGHT / 10  # so that healthy calls soon take the short path again


@dataclass(slots=True)
class _Run:
    """The slow attempts in a row of one method on one backend."""

    luck: float = 1.0
    took: float = 0.0
    worst: float = 0.0
    ended: float = 0.0
    turn: int = 0
    hold: float = 0.0
    held_until: float = 0.0


class Fastest(RoundRobin):
    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self._random = random.random
        # Each method's latest slow attempts: when by its count, how long, and where.
        self._slow: dict[MethodStats, deque[tuple[int, float, Subchannel]]] = {}
        self._runs: dict[MethodStats, dict[Subchannel, _Run]] = {}  # the runs of those that have any
        self._errors: dict[Subchannel, float] = {}

    def update(self, connections: Sequence[Connection]) -> None:
        super().update(connections)
        self._errors = {each: rate for each, rate in self._errors.items() if each.wanted}
        for runs in self._runs.values():
            for subchannel in [each for each in runs if not each.wanted]:
                del runs[subchannel]

    def pick(
        self, method: MethodStats, now: float, tried: Sequence[Connection], key: bytes | None
    ) -> Connection:
        if tried:
            chosen = super().pick(method, now, tried, key)
        else:
            self._turn = turn = self._turn + 1
            chosen = self._turns[turn % len(self._turns)]
        if not (chosen.open_calls or chosen.silence or self._runs):
            return chosen
        runs, rivals = self._runs.get(method), self.connections
        run = runs.get(chosen.subchannel) if runs else None
        if run is not None and run.hold and now >= run.held_until:
            run.held_until = now + run.took + run.hold  # this call finds out, and the others do not follow it
            return chosen
        if len(rivals) == 1 or not (chosen.open_calls or chosen.silence or (run and run.hold)):
            return chosen
        first = int(self._random() * len(rivals))
        if chosen.silence or run:
            rivals = (*rivals[first:], *rivals[:first])
        else:
            rivals = (rivals[first - (rivals[first] is chosen)],)
        return self._better(chosen, rivals, method, tried)

    def _better(
        self,
        chosen: Connection,
        rivals: Sequence[Connection],
        method: MethodStats,
        tried: Sequence[Connection],
    ) -> Connection:
        errors, runs = self._errors, self._runs.get(method, {})
        most_errors = errors.get(chosen.subchannel, 0) + _ERROR_MARGIN
        own_run = runs.get(chosen.subchannel)
        handicap = _handicap(own_run, method)
        best, least = chosen, _load(chosen, method) * handicap
        for rival in rivals:
            run = runs.get(rival.subchannel)
            cost = _load(rival, method)
            if run:  # between two whose latest attempts were both slow, only the load counts
                cost *= handicap if own_run else _handicap(run, method)
            elif handicap > 1 and method.baseline < (rival.latency or 0) <= method.slow:
                cost *= _slowness(rival.latency or 0, method)  # it may have begun to queue
            if cost < least and errors.get(rival.subchannel, 0) <= most_errors and rival not in tried:
                best, least = rival, cost
        return best

    def done(
        self, connection: Connection, method: MethodStats, code: StatusCode, started: float, now: float
    ) -> None:
        slow = now - started > method.slow
        if code is _OK and not (slow or self._runs or self._errors):
            return
        subchannel = connection.subchannel
        if code is not StatusCode.CANCELLED:
            rate = self._errors.pop(subchannel, 0.0)
            rate += ((code is not _OK) - rate) * _ERROR_WEIGHT
            if rate > _ERRORS_FORGOTTEN:
                self._errors[subchannel] = rate
        if slow and (code is _OK or code in UNANSWERED):
            self._note_slow(subchannel, method, started, now)
        elif code is _OK and (runs := self._runs.get(method)):
            runs.pop(subchannel, None)
            if not runs:
                del self._runs[method]

    def _note_slow(self, subchannel: Subchannel, method: MethodStats, started: float, now: float) -> None:
        attempts, took = self._slow.setdefault(method, deque(maxlen=WINDOW)), now - started
        runs = self._runs.setdefault(method, {})
        attempts.append((method.recorded, took, subchannel))
        run = runs.setdefault(subchannel, _Run())
        if not run.hold:
            for other, theirs in list(runs.items()):
                if theirs.hold and SLOW_FACTOR * run.worst <= theirs.took < SLOW_FACTOR * took:
                    del runs[other]
        run.worst = max(run.worst, took)
        if started < run.ended:  # attempts that overlap share one cause
            return
        recent = [each for each in attempts if each[0] > method.recorded - WINDOW]
        others = min(method.recorded, WINDOW) - sum(where is subchannel for *_, where in recent)
        as_slow = sum(where is not subchannel and SLOW_FACTOR * each >= took for _, each, where in recent)
        run.luck *= min((as_slow + 1) / (max(others, 0) + 1), 1)
        pace = (now - run.ended) / max(self._turn - run.turn, 1)
        run.took, run.ended, run.turn = took, now, self._turn
        if run.luck < _BEYOND_LUCK:
            longest = min(max(_TURNS_A_TRIAL * pace, _LONG_HOLD), _LONGEST_HOLD)
            run.hold = min(2 * run.hold or _FIRST_HOLD, longest)
            run.held_until = now + run.hold


def _load(connection: Connection, method: MethodStats) -> float:
    # Streams and unary calls are balanced apart: an open stream says little about load.
    calls = connection.open_unary if method.unary else connection.open_calls - connection.open_unary
    load = 1 + calls / connection.subchannel.endpoint.weight
    return load * _OVERDUE_COST if connection.silence else load


def _handicap(run: _Run | None, method: MethodStats) -> float:
    return _slowness(run.took, method) if run and run.hold and run.took > method.slow else 1


def _slowness(took: float, method: MethodStats) -> float:
    # Squared, because servers run calls side by side, and a few more cost them little.
    return (took / method.baseline) ** 2
