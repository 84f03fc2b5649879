"""Timers that are cheap to set and to cancel, since nearly every hedge timer is cancelled."""

import heapq
import itertools
import math
from collections.abc import Callable

Action = Callable[[], object]


class Timer:
    __slots__ = ("action",)

    action: Action | None

    def cancel(self) -> None:
        self.action = None


class TimerQueue:
    """A runtime sleeps until `next_due`, and then runs what `pop` gives it."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()
        self._purge_at = 1024

    def add(self, due: float, action: Action) -> Timer:
        if len(self._heap) >= self._purge_at:
            self._heap = [entry for entry in self._heap if entry[2].action]
            heapq.heapify(self._heap)
            self._purge_at = max(2 * len(self._heap), 1024)
        timer = Timer()
        timer.action = action
        heapq.heappush(self._heap, (due, next(self._order), timer))
        return timer

    def next_due(self) -> float:
        heap = self._heap
        while heap and heap[0][2].action is None:
            heapq.heappop(heap)
        return heap[0][0] if heap else math.inf

    def pop(self) -> Action | None:
        """None if it has just been cancelled."""
        return heapq.heappop(self._heap)[2].action
