"""What is normal for one method, learnt from its latest successful attempts on all connections."""

import math

_WINDOW = 64
_RELEARN_EVERY = 32
_ENOUGH_TO_HEDGE = 10
_NOISE = 0.002  # scheduling jitter, which says nothing about a backend

LEAST_PATIENCE = 0.02
_FIRST_PATIENCE = 0.25

# Together these settle where about one call in 250 is hedged in vain.
_MARGIN_UP, _MARGIN_DOWN, _MAX_MARGIN = 1.13, 0.9995**_RELEARN_EVERY, 4.0


class MethodLatency:
    __slots__ = (
        "_margin",
        "_recorded",
        "_samples",
        "baseline",
        "hedge_delay",
        "patience",
        "slow",
        "slow_rate",
    )

    def __init__(self) -> None:
        self.baseline = math.inf
        """What a good backend takes. A low quantile, so that slow backends do not set the norm."""
        self.slow = math.inf
        """An attempt that takes longer counts against its connection."""
        self.slow_rate = 0.0
        """How often that happens to a connection whose last attempt was fine."""
        self.patience = _FIRST_PATIENCE
        """How long a connection may be silent after a call before it is in doubt."""
        self.hedge_delay = math.inf
        self._samples: list[float] = []
        self._recorded = 0
        self._margin = 1.0

    def record(self, seconds: float) -> None:
        self._samples.append(seconds)
        self._recorded = recorded = self._recorded + 1
        if recorded < _RELEARN_EVERY:
            self._learn()
        elif not recorded % _RELEARN_EVERY:
            del self._samples[:-_WINDOW]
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
        self.baseline = max(ordered[last // 4], 1e-6)
        self.slow = 2 * self.baseline + _NOISE
        usual = ordered[last * 9 // 10]
        self.patience = max(2 * usual, LEAST_PATIENCE)
        if self._recorded >= _ENOUGH_TO_HEDGE:
            self.hedge_delay = (1.15 * usual + _NOISE / 2) * self._margin
