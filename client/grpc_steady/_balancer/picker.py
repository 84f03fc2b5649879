"""Which ready connection gets the next attempt.

"fastest" compares the connection whose turn it is with a random other one, by open calls times
slowness. A tie goes by turn, so equal backends get equal shares. One that last answered with an error gets
only its own turn: refusing calls is quick.

Slowness is an attempt's time over its method's baseline, squared, because servers run calls side by side
and a few more open ones cost them little. It holds for a number of picks that grows with how unlikely the
run of slow attempts is to be luck, and then one call tries the connection again. Counting picks keeps the
share of such tries the same at any load; bounds in time keep it sensible. A method that is
slow anyway cannot be that try: a delay that ruins a quick method is within its norm.

Slow is relative. While no backend gives a quick answer, none is blamed and only open calls count: passing
over those that were seen to be slow first would swamp the others in turn.
"""

from collections.abc import Sequence
from random import Random

from grpc_steady._balancer.connection import Connection
from grpc_steady._balancer.latency import MethodLatency
from grpc_steady._call.route import Route
from grpc_steady._policy.policy import Balance

MAX_HOLD_PICKS = 400
MAX_HOLD_SECONDS = 60.0
_SECONDS_PER_HELD_PICK = 1 / MAX_HOLD_PICKS
_LEAST_SLOW_RATE = 0.02
_SLOW_RATE_WEIGHT = 0.02
_ALL_SLOW_AFTER = 5  # slow attempts in a row, on any connections
_FAILURE_SLOWNESS, _FAILURE_HOLD_PICKS = 4.0, 5


class Picker:
    def __init__(self, balance: Balance, random: Random) -> None:
        self._balance = balance
        self._random = random.random
        self._picks = random.randrange(1 << 16)
        self._slow_in_a_row = 0

    def pick(self, among: Sequence[Connection], route: Route, now: float) -> Connection:
        """Choose among two or more."""
        self._picks = picks = self._picks + 1
        size = len(among)
        if self._balance == "first":
            return among[0]
        chosen = among[picks % size]
        if self._balance == "round_robin":
            return chosen
        if chosen.slowness == 1.0 and not chosen.open_calls:
            return chosen
        unary = route.unary
        rival = among[(picks + 1 + int(self._random() * (size - 1))) % size]
        if not rival.erred and self._cost(rival, unary, now) < self._cost(chosen, unary, now):
            chosen = rival
        if chosen.slowness > 1.0:
            chosen = min((chosen, *among), key=lambda connection: self._cost(connection, unary, now))
            if unary and chosen.slowness > 1.0 and not self._is_held(chosen, now):
                self._try_again(chosen, route.latency, now)
        return chosen

    def _cost(self, connection: Connection, unary: bool, now: float) -> float:
        # Streams and unary calls are balanced apart: an open stream says little about load.
        load = connection.open_unary if unary else connection.open_calls - connection.open_unary
        held = connection.slowness > 1.0 and self._is_held(connection, now)
        return (load + 1) * connection.slowness if held else load + 1

    def _is_held(self, connection: Connection, now: float) -> bool:
        waited = now - connection.held_since
        if waited > MAX_HOLD_SECONDS or (self._slow_in_a_row >= _ALL_SLOW_AFTER and connection.chance < 1.0):
            return False
        picks = connection.held_for_picks
        return self._picks - connection.held_from_pick <= picks or waited < picks * _SECONDS_PER_HELD_PICK

    def _try_again(self, connection: Connection, method: MethodLatency, now: float) -> None:
        """One call finds out; the others do not follow it until it has."""
        if connection.chance == 1.0:
            connection.slowness = 1.0
        elif not _hides_slowness(method, connection):
            connection.held_since, connection.held_from_pick = now, self._picks
            connection.held_for_picks = min(8 * connection.held_for_picks, MAX_HOLD_PICKS)

    def note_time(self, connection: Connection, method: MethodLatency, started: float, now: float) -> None:
        """An attempt succeeded, or was given up after it had become slow."""
        took = now - started
        slow = took > method.slow
        self._slow_in_a_row = self._slow_in_a_row + 1 if slow else 0
        all_slow = self._slow_in_a_row >= _ALL_SLOW_AFTER
        # One bad backend must not make slowness seem usual.
        if connection.chance == 1.0 or all_slow:
            method.slow_rate += (slow - method.slow_rate) * _SLOW_RATE_WEIGHT
            if all_slow or not slow:
                return
        # Attempts that overlap share one cause, so they count against it once. A quick one clears it.
        if started < connection.marked_at and (slow or connection.chance == 1.0):
            return
        if slow:
            connection.chance = max(connection.chance * max(method.slow_rate, _LEAST_SLOW_RATE), 1e-9)
            picks = min(int(0.1 / connection.chance), MAX_HOLD_PICKS)
            connection.slow_method, connection.excess = method, took - method.baseline
            self._hold(connection, (took / method.baseline) ** 2, picks, now)
        elif not _hides_slowness(method, connection) or took < method.baseline + connection.excess / 2:
            forgive(connection)

    def note_failure(self, connection: Connection, now: float) -> None:
        """A backend that fails at once has no open calls, and must not look fast for it."""
        if connection.slowness <= _FAILURE_SLOWNESS:
            self._hold(connection, _FAILURE_SLOWNESS, _FAILURE_HOLD_PICKS, now)

    def _hold(self, connection: Connection, slowness: float, picks: int, now: float) -> None:
        connection.slowness, connection.marked_at = slowness, now
        connection.held_since, connection.held_from_pick, connection.held_for_picks = now, self._picks, picks


def _hides_slowness(method: MethodLatency, connection: Connection) -> bool:
    """Whether `method` is so much slower than the one that was held up that the same delay would pass."""
    held_up = connection.slow_method
    if held_up is None or method.baseline <= held_up.slow:
        return False
    return method.baseline + connection.excess <= method.slow


def forgive(connection: Connection) -> None:
    connection.slow_method = None
    connection.slowness = connection.chance = 1.0
