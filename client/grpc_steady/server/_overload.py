"""Tells a lasting overload from a burst, without I/O.

A line that is limited only by deadlines grows until every call in it takes nearly all of its time. Once
calls are being lost anyway, a short line serves as many, and serves them quickly. So the work of each lost
call is booked as a debt, which idle workers pay off. While there is one, no line could have served them all.
"""

_DEBT_TO_START = 2  # calls for each worker; fewer can be lost to one slow call
_MOST_DEBT = 6  # calls for each worker; what is booked takes time to pay off once the overload is over
_LIKE_DEADLINES = 1.5  # a caller with more time than this, beside those lost, may still be served


class Overload:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self.debt = 0.0
        self.is_on = False
        self._time_of_lost = 0.0

    def lost(self, cost: float, time_given: float) -> None:
        """A call could not be started within its deadline."""
        self._time_of_lost = max(self._time_of_lost, time_given)
        self.shed(cost)
        self.is_on |= self.debt > _DEBT_TO_START * self._workers * cost

    def shed(self, cost: float) -> None:
        self.debt = min(self.debt + cost, _MOST_DEBT * self._workers * cost)

    def idled(self, worker_seconds: float) -> None:
        self.debt -= worker_seconds
        if self.debt <= 0:
            self.debt, self.is_on, self._time_of_lost = 0.0, False, 0.0

    def applies_to(self, time_given: float) -> bool:
        return self.is_on and time_given <= _LIKE_DEADLINES * self._time_of_lost
