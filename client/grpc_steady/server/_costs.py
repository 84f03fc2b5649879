"""How long a server's recent calls have kept a worker."""

from collections import deque

_RECENT = 64  # enough to average costs that vary a hundredfold to within a quarter
_RECENT_OF_METHOD = 16
_EVEN = 0.75  # the cheapest call's share of the mean
_MOST_METHODS = 1000  # a catch-all handler lets callers make up names


class Costs:
    def __init__(self) -> None:
        self._all: deque[float] = deque(maxlen=_RECENT)
        self._by_method: dict[str, deque[float]] = {}

    def add(self, method: str, cost: float) -> None:
        self._all.append(cost)
        if (recent := self._by_method.get(method)) is not None:
            recent.append(cost)
        elif len(self._by_method) < _MOST_METHODS:
            self._by_method[method] = deque((cost,), _RECENT_OF_METHOD)

    def mean(self, method: str | None = None) -> float | None:
        """The dearest call is left out, since one that loaded a model says nothing about the rest."""
        recent = self._all if method is None else self._by_method.get(method, ())
        return max(sum(recent) - max(recent), 0) / (len(recent) - 1) if len(recent) > 1 else None

    def are_even(self) -> bool:
        mean = self.mean()
        return mean is not None and min(self._all) >= _EVEN * mean

    def least(self, method: str) -> float:
        recent = self._by_method.get(method, ())
        return min(recent) if len(recent) > 1 else 0
