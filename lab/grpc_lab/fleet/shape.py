"""The size of a fleet, and the seeded calls that it gets."""

import math
import random
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

from grpc_lab.fleet.backends import Backend
from grpc_steady._support.durations import format_duration

# Of the logarithm of a skewed cost: the median call takes half of the mean, and one in a hundred eight times.
_LOG_VARIANCE = 1.6
_LONGEST = 15  # times the mean
_ZIPF_EXPONENT = 0.6
_MEASURED_CALLS = 3600  # a 99th percentile then rests on 36 of them
_SHORTEST_RUN, _LONGEST_RUN = 10, 120


class Due(NamedTuple):
    """One call. `time` is seconds into the run."""

    time: float
    caller: int
    cost: float
    key: int


@dataclass(frozen=True, kw_only=True)
class Shape:
    backends: int = 6
    workers: int = 2
    callers: int = 24
    load: float = 0.8
    """Work offered, over what the workers can do."""
    cost: float = 0.08
    costs: Literal["equal", "mixed", "skewed"] = "skewed"
    unequal: float = 1.0
    """Every second backend is this many times slower."""
    request_size: int = 0
    round_trip: float = 0.0
    sync: bool = False
    aio_servers: bool = False
    keys: int = 0
    hot_share: float = 0.0
    """Of the calls, those that have the first key whatever else was drawn."""
    deadline: float = 10.0
    warm_up: float = 3.0
    duration: float | None = None
    seed: int = 1

    @property
    def rate(self) -> float:
        return self.load * sum(1 / each for b in self.fleet() for each in b.workers) / self.cost

    @property
    def measured(self) -> float:
        return self.duration or min(max(_MEASURED_CALLS / self.rate, _SHORTEST_RUN), _LONGEST_RUN)

    def fleet(self) -> list[Backend]:
        return [
            Backend(
                workers=(self.unequal if number % 2 else 1.0,) * self.workers,
                round_trip=self.round_trip,
                aio=self.aio_servers,
            )
            for number in range(self.backends)
        ]

    def calls(self) -> list[Due]:
        """Poisson arrivals. Costs are drawn until they add up to the load, so that no seed is easier."""
        dice = random.Random(self.seed)
        popularity = list(accumulate(rank**-_ZIPF_EXPONENT for rank in range(1, self.keys + 1)))
        calls = []
        for start, length in ((0, self.warm_up), (self.warm_up, self.measured)):
            work = self.rate * self.cost * length
            while work > 0:
                cost, key = self._draw_cost(dice), 0
                if self.keys and dice.random() >= self.hot_share:
                    (key,) = dice.choices(range(self.keys), cum_weights=popularity)
                calls.append(Due(start + length * dice.random(), dice.randrange(self.callers), cost, key))
                work -= cost
        return sorted(calls)

    def _draw_cost(self, dice: random.Random) -> float:
        match self.costs:
            case "equal":
                return self.cost
            case "mixed":
                return self.cost * dice.choice((0.1, 1.9))
            case "skewed":
                return self.cost * min(
                    _LONGEST, dice.lognormvariate(-_LOG_VARIANCE / 2, math.sqrt(_LOG_VARIANCE))
                )

    def __str__(self) -> str:
        parts = [
            f"{self.callers} {'sync' if self.sync else 'aio'} clients",
            f"{self.backends} {'aio' if self.aio_servers else 'sync'} servers of {self.workers} workers",
            self.unequal != 1 and f"every second one {self.unequal:g} times slower",
            f"{self.costs} costs of {format_duration(self.cost)}",
            f"{self.rate:.0f} calls a second ({self.load:.0%} load) for {format_duration(self.measured)}",
            self.request_size and f"requests of {self.request_size:,} bytes",
            self.round_trip and f"a round trip of {format_duration(self.round_trip)}",
            f"deadline {format_duration(self.deadline)}",
        ]
        return "; ".join(part for part in parts if isinstance(part, str))
