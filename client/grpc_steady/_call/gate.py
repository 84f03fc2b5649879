"""`Policy.max_calls`: how many unary calls may be open, and the line of those that wait.

The line is first come, first served. While calls are being refused because they can no longer meet their
deadline, it is last come, first served: then some must fail, and the others need not all be late as well.
"""

import math
from collections import OrderedDict
from typing import Literal, Protocol

from grpc import StatusCode

from grpc_steady._balancer.limit import AdaptiveLimit
from grpc_steady._balancer.method import MethodStats

_FIRST_LIMIT = 1  # low, so that the first calls show the unloaded latency
_OVERLOAD_LASTS = 2.0  # after a refusal


class Waiter(Protocol):
    def let_in(self) -> None:
        """It has been counted as open. Called under the lock."""


class Gate:
    def __init__(self, setting: int | Literal["adaptive"] | None) -> None:
        self.open = 0
        self.line: OrderedDict[Waiter, None] = OrderedDict()
        self.refused_at = -math.inf
        self._adaptive: AdaptiveLimit | None = None
        self.configure(setting, 0)

    def configure(self, setting: int | Literal["adaptive"] | None, now: float) -> None:
        if setting == "adaptive":
            self._adaptive = self._adaptive or AdaptiveLimit(_FIRST_LIMIT)
            self.limit = self._adaptive.value
        else:
            self._adaptive, self.limit = None, setting or math.inf
        self._let_in(now)

    def enter(self) -> bool:
        if self.open + 1 > self.limit:
            return False
        self.open += 1
        return True

    def time_needed(self, method: MethodStats, now: float) -> float:
        """What a call must have left to wait on. If some must be refused anyway, it is those in doubt."""
        return method.patience if self._is_overloaded(now) and method.recorded else method.median

    def _is_overloaded(self, now: float) -> bool:
        return now < self.refused_at + _OVERLOAD_LASTS

    def leave(self, method: MethodStats, entered: float, now: float, code: StatusCode) -> None:
        if self._adaptive is not None:
            self._adaptive.done(method, now - entered, code, self.open)
            self.limit = self._adaptive.value
        self.open -= 1
        if self.line:
            self._let_in(now)

    def _let_in(self, now: float) -> None:
        while self.line and self.enter():
            waiter, _ = self.line.popitem(last=self._is_overloaded(now))
            waiter.let_in()
