"""What is normal for one method, learnt from its latest successful attempts on all connections."""

import math

WINDOW = 64  # enough for a 90th percentile, and soon forgotten
_RELEARN_EVERY = 32  # spares the hot path a sort
_ENOUGH_TO_HEDGE = 10  # the fewest that have a 90th percentile
NOISE = 0.002  # scheduling jitter, which says nothing about a backend
SLOW_FACTOR = 3  # smaller differences are not worth an uneven load

_OVERDUE_FACTOR = 2  # times the 90th percentile, which few healthy answers exceed
LEAST_PATIENCE = 0.02  # above the pauses of a garbage collector
_FIRST_PATIENCE = 0.25  # a round trip to anywhere
_STREAM_PATIENCE = 1.0  # a stream's first response has no usual time

# Together these settle where about one call in 250 is hedged in vain.
_HEDGE_FACTOR, _MARGIN_UP, _MARGIN_DOWN, _MAX_MARGIN = 1.15, 1.13, 0.9995**_RELEARN_EVERY, 4.0


class MethodStats:
    def __init__(self, *, unary: bool) -> None:
        self.unary = unary
        self.repeatable = False
        """A failed attempt costs its caller nothing but time."""
        self.succeeded_at = -math.inf
        self.recorded = 0
        self.baseline = math.inf
        """What a good backend takes. A low quantile, so that slow backends do not set the norm."""
        self.median = 0.0
        self.slow = math.inf
        self.patience = _FIRST_PATIENCE if unary else _STREAM_PATIENCE
        """How long a connection may be silent after a call before an answer is overdue."""
        self.hedge_delay = math.inf
        self._samples: list[float] = []
        self._margin = 1.0

    def record(self, seconds: float) -> None:
        self._samples.append(seconds)
        self.recorded = recorded = self.recorded + 1
        if recorded < _RELEARN_EVERY:
            self._learn()
        elif seconds > self.patience or not recorded % _RELEARN_EVERY:
            del self._samples[:-WINDOW]
            if not recorded % _RELEARN_EVERY:
                self._margin = max(self._margin * _MARGIN_DOWN, 1.0)
            self._learn()

    def hedged_in_vain(self) -> None:
        """The first attempt won after all, so hedge later."""
        self._margin = min(self._margin * _MARGIN_UP, _MAX_MARGIN)
        if self._samples:
            self._learn()

    def _learn(self) -> None:
        ordered = sorted(self._samples)
        last = len(ordered) - 1
        self.baseline, self.median = max(ordered[last // 4], 1e-6), ordered[last // 2]
        self.slow = SLOW_FACTOR * self.baseline + NOISE
        usual = ordered[last * 9 // 10]
        self.patience = max(_OVERDUE_FACTOR * usual, LEAST_PATIENCE)
        if self.recorded >= _ENOUGH_TO_HEDGE:
            self.hedge_delay = (_HEDGE_FACTOR * usual + NOISE / 2) * self._margin
