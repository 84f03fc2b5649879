"""Side-by-side timing. Contenders take short turns, so that a drifting machine hits them all alike."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# Does its unit of work (a call, a message) that many times.
Batch = Callable[[int], object]

_TURN = 0.02
_MIN_ROUNDS = 5


@dataclass
class Series:
    """Seconds per unit of work, one value for each round."""

    values: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def over(self, other: Series) -> Series:
        return Series([a / b for a, b in zip(self.values, other.values, strict=True)])

    def minus(self, other: Series) -> Series:
        return Series([a - b for a, b in zip(self.values, other.values, strict=True)])


@dataclass
class Timing:
    wall: Series = field(default_factory=Series)
    cpu: Series = field(default_factory=Series)  # of this process, all threads


def interleave(batches: Sequence[Batch], seconds: float, turn: float = _TURN) -> list[Timing]:
    """Run the batches in turns of about `turn` seconds each, for `seconds` in all."""
    counts = [_warm_up(batch, turn) for batch in batches]
    # The same count for all, so that the fixed cost of a batch weighs the same on each.
    count = min(counts)
    timings = [Timing() for _ in batches]
    order = list(zip(batches, timings, strict=True))
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(timings[0].wall.values) < _MIN_ROUNDS:
        for batch, timing in order:
            wall, cpu = time.perf_counter(), time.process_time()
            batch(count)
            timing.cpu.values.append((time.process_time() - cpu) / count)
            timing.wall.values.append((time.perf_counter() - wall) / count)
        random.shuffle(order)
    return timings


def _warm_up(batch: Batch, turn: float) -> int:
    """Return how many units fill a turn."""
    batch(1)
    count = 1
    while True:
        start = time.perf_counter()
        batch(count)
        took = time.perf_counter() - start
        if took >= turn:
            return max(1, round(count * turn / took))
        count *= 2
