"""The outcome of each call, and their sum."""

import math
from collections import Counter, deque
from dataclasses import dataclass

import grpc

from grpc_steady._explain import Cause

_KEPT_DURATIONS = 100_000  # a run may never end


@dataclass(kw_only=True)
class Outcome:
    """`backend`, `connection` and `connection_age` are those of the attempt that decided the call."""

    call: int
    status: grpc.StatusCode = grpc.StatusCode.OK
    backend: str | None = None
    connection: int | None = None
    connection_age: float | None = None
    attempts: int = 0
    responses: int = 0
    duration: float = 0.0
    details: str | None = None
    cause: Cause | None = None


class Tally:
    def __init__(self) -> None:
        self.started = 0
        self.attempts = 0
        self.statuses: Counter[str] = Counter()
        self.backends: Counter[str] = Counter()
        self.last_failure: grpc.StatusCode | None = None
        self._durations: deque[float] = deque(maxlen=_KEPT_DURATIONS)

    @property
    def calls(self) -> int:
        return self.statuses.total()

    @property
    def interrupted(self) -> int:
        return self.started - self.calls

    def add(self, outcome: Outcome) -> None:
        self.attempts += outcome.attempts
        self.statuses[outcome.status.name] += 1
        self._durations.append(outcome.duration)
        if outcome.backend:
            self.backends[outcome.backend] += 1
        if outcome.status is not grpc.StatusCode.OK:
            self.last_failure = outcome.status

    def durations(self) -> dict[str, float]:
        """Return percentiles of the latest calls, by nearest rank."""
        ordered = sorted(self._durations)
        shares = {"p50": 0.5, "p99": 0.99, "max": 1.0} if ordered else {}
        return {name: ordered[math.ceil(share * len(ordered)) - 1] for name, share in shares.items()}
