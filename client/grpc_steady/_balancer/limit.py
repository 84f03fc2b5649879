"""Learns how many calls may be open before they only queue.

It is a gradient controller, after Envoy's adaptive concurrency filter and Netflix's concurrency-limits: the
limit is multiplied by the unloaded latency over the present one. Two things differ. Queueing is judged by
the quickest calls, as in CoDel, because costs that vary widely hide it from the rest. And traffic is never
throttled just to measure the unloaded latency: that is learnt anew when a lower limit does not help.
"""

import math

from grpc import StatusCode

from grpc_steady._balancer.method import NOISE, MethodStats

OVERLOAD = (StatusCode.RESOURCE_EXHAUSTED, StatusCode.DEADLINE_EXCEEDED)

_SMALLEST_WINDOW = 8  # the fewest calls whose quickest quarter says anything
_TOLERANCE = 1.25  # Envoy's buffer over the unloaded latency
_DEEPEST_CUT, _SLIGHTEST_CUT = 0.5, 0.9  # Envoy's floor of the gradient, and Netflix's back-off


class AdaptiveLimit:
    def __init__(self, start: float) -> None:
        self.value = start
        self._unloaded: dict[MethodStats, float] = {}
        self._window: dict[MethodStats, list[float]] = {}
        self._counted = self._overloads = self._most_open = 0
        self._has_met_a_queue = False
        self._before_cuts: tuple[float, float] | None = None  # the limit and the slowdown

    def done(self, method: MethodStats, took: float, code: StatusCode, open_calls: int) -> None:
        """`open_calls` include this one."""
        if code is StatusCode.OK:
            self._window.setdefault(method, []).append(took + NOISE)
        elif code in OVERLOAD:
            self._overloads += 1
        else:
            return
        self._counted += 1
        if open_calls > self._most_open:
            self._most_open = open_calls
        if self._counted >= _SMALLEST_WINDOW and self._counted >= self.value:
            self._adjust()
            self._window, self._counted, self._overloads, self._most_open = {}, 0, 0, 0

    def _adjust(self) -> None:
        slowdowns = [math.inf] * self._overloads
        for method, times in self._window.items():
            usual = _median(times)
            unloaded = self._unloaded.setdefault(method, usual)
            # Halfway, since one window may be luck. It rises only while the limit holds nothing back.
            if usual < unloaded or (self._most_open + 1 <= self.value and min(times) < unloaded):
                unloaded = self._unloaded[method] = math.sqrt(usual * unloaded)
            slowdowns += (took / unloaded for took in times)
        slowdowns.sort()
        quickest, usual = slowdowns[len(slowdowns) // 4 - 1], slowdowns[len(slowdowns) // 2]
        if quickest > _TOLERANCE or 4 * self._overloads >= len(slowdowns):
            self._cut(usual)
        else:
            self._before_cuts = None
            if self._most_open + 1 > self.value:
                self.value += math.sqrt(self.value) / 2 if self._has_met_a_queue else self.value

    def _cut(self, slowdown: float) -> None:
        self._has_met_a_queue = True
        limit, before = self._before_cuts = self._before_cuts or (self.value, slowdown)
        if self.value <= max(limit / 4, 1) and not self._overloads and slowdown > _SLIGHTEST_CUT * before:
            self._unloaded = {method: _median(times) for method, times in self._window.items()}
            self.value, self._before_cuts = limit, None
        else:
            gradient = min(max(_TOLERANCE / slowdown, _DEEPEST_CUT), _SLIGHTEST_CUT)
            self.value = max(min(self.value, self._most_open) * gradient, 1)


def _median(values: list[float]) -> float:
    """The statistics module would add much to the time that this package takes to load."""
    return sorted(values)[len(values) // 2]
