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

_SMALLEST_WINDOW = 8  # the fewest calls whose quickest eighth says anything
_TOLERANCE = 1.25  # Envoy's buffer over the unloaded latency
_DEEPEST_CUT, _SLIGHTEST_CUT = 0.5, 0.9  # Envoy's floor of the gradient, and Netflix's back-off


class AdaptiveLimit:
    def __init__(self, start: float) -> None:
        self.value = start
        self._unloaded: dict[MethodStats, float] = {}
        self._slowdowns: list[float] = []
        self._most_open = self._left_over = 0
        self._has_met_a_queue = False
        self._before_cuts: tuple[float, float] | None = None  # the limit, and the worst slowdown since

    def done(self, method: MethodStats, took: float, code: StatusCode, open_calls: int) -> None:
        """`open_calls` include this one."""
        if self._left_over:  # they show what the old limit did
            self._left_over -= 1
            return
        if code is StatusCode.OK:
            unloaded = self._unloaded.get(method, math.inf)
            if method.median < unloaded or method.recorded < 2 * _SMALLEST_WINDOW:
                unloaded = self._unloaded[method] = method.median or took
            self._slowdowns.append((took + NOISE) / (unloaded + NOISE))
        elif code in OVERLOAD:
            self._slowdowns.append(math.inf)
        if open_calls > self._most_open:
            self._most_open = open_calls
        if len(self._slowdowns) >= _SMALLEST_WINDOW and len(self._slowdowns) >= self.value:
            self._adjust(sorted(self._slowdowns), open_calls - 1)
            self._slowdowns, self._most_open = [], 0

    def _adjust(self, slowdowns: list[float], still_open: int) -> None:
        eighth = len(slowdowns) // 8
        if slowdowns[eighth - 1] > _TOLERANCE or slowdowns[-eighth] == math.inf:
            self._has_met_a_queue, self._left_over = True, still_open
            self._cut(slowdowns[len(slowdowns) // 2], overloaded=slowdowns[-1] == math.inf)
            return
        self._before_cuts = None
        if self._most_open + 1 > self.value:
            self.value += math.sqrt(self.value) / 2 if self._has_met_a_queue else self.value

    def _cut(self, slowdown: float, *, overloaded: bool) -> None:
        in_use = min(self.value, self._most_open)
        limit, worst = self._before_cuts or (in_use, 0)
        if worst and in_use <= max(limit / 4, 1) and not overloaded and slowdown > _SLIGHTEST_CUT * worst:
            self.value, self._unloaded, self._before_cuts = limit, {}, None
        else:
            self._before_cuts = limit, max(slowdown, worst)
            self.value = max(in_use * min(max(_TOLERANCE / slowdown, _DEEPEST_CUT), _SLIGHTEST_CUT), 1)
