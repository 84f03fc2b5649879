"""What a scenario measures, and how a measurement is written."""

import math
from dataclasses import dataclass
from typing import Literal

from grpc_steady._support.durations import format_duration
from grpc_steady._support.text import printable

Value = float | str
Unit = Literal["seconds", "count", "ratio", "share", "text"]

# Differences below these are noise from one run to the next, and make nobody the winner.
_NOISE_SHARE = 0.1
_NOISE: dict[Unit, float] = {"seconds": 0.001, "count": 0, "ratio": 0.01, "share": 0.01}


@dataclass(frozen=True)
class Figure:
    name: str
    unit: Unit
    better: Literal["lower", "higher"] | None = None

    def format(self, value: Value) -> str:
        if isinstance(value, str):
            return printable(value)
        if math.isinf(value):
            return "never"
        if self.unit == "seconds":
            return f"{value * 1e6:.3g}us" if 0 < value < 0.0001 else format_duration(value)
        return format(value, {"count": ",.0f", "ratio": ".2f", "share": ".1%"}[self.unit])

    def beats(self, value: Value, other: Value) -> bool:
        """Whether `value` is better than `other` by more than noise."""
        if self.better is None or isinstance(value, str) or isinstance(other, str):
            return False
        lead = other - value if self.better == "lower" else value - other
        return lead > max(_NOISE[self.unit], _NOISE_SHARE * min(value, other))


FAILED = Figure("failed calls", "count", "lower")
FAILED_READS = Figure("failed reads", "count", "lower")
FAILED_WRITES = Figure("failed writes", "count", "lower")
RAN_TWICE = Figure("writes run twice", "count", "lower")
MEAN = Figure("mean", "seconds", "lower")
P50 = Figure("p50", "seconds", "lower")
P99 = Figure("p99", "seconds", "lower")
SLOWEST = Figure("slowest call", "seconds", "lower")
ATTEMPTS = Figure("attempts a call", "ratio", "lower")
CONNECTIONS = Figure("connections", "count")
STATUS = Figure("status", "text")
CAUSE = Figure("explain() says", "text")
OVER_100_MS = Figure("calls over 100 ms", "count", "lower")
GAPS = Figure("times with no connection", "count", "lower")
ALL_DONE = Figure("all done after", "seconds", "lower")
