"""Tells a lasting overload from a burst, without I/O.

A line that is limited only by deadlines grows until every call in it takes nearly all of its time. Once
calls are being lost anyway, a short line serves as many, and serves them quickly. So each lost call is
booked as a debt, which idle workers pay off. The greater the debt, the less a new call may wait.
"""

import math

_FULL_DEBT = 16  # calls for each worker, which is more than are lost behind one slow call
_MOST_DEBT = 1.25  # times that, so that a lull does not let the line grow; it must be paid off afterwards
_LEAST_WAIT = 0.1  # of a call's time, at full debt; less would let workers idle between arrivals
_LIKE_DEADLINES = 1.5  # a caller with more time than this, beside those lost, may still be served


class Overload:
    def __init__(self, workers: int) -> None:
        self.debt = 0.0
        self._full_debt = _FULL_DEBT * workers
        self._time_of_lost = 0.0

    @property
    def is_on(self) -> bool:
        return self.debt > self._full_debt / 2

    def lost(self, time_given: float) -> None:
        """A call could not be started within its deadline."""
        self._time_of_lost = max(self._time_of_lost, time_given)
        self.shed()

    def shed(self) -> None:
        self.debt = min(self.debt + 1, _MOST_DEBT * self._full_debt)

    def idled(self, calls: float) -> None:
        """Workers have stood idle for long enough to serve so many."""
        self.debt -= calls
        if self.debt <= 0:
            self.debt = self._time_of_lost = 0.0

    def longest_wait(self, time_given: float) -> float:
        if time_given > _LIKE_DEADLINES * self._time_of_lost:
            return math.inf
        return time_given * max(1 - (self.debt / self._full_debt) ** 2, _LEAST_WAIT)
