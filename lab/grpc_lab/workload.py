"""The load of the scenarios that compare clients. Every fault and limit is scaled from it."""

from dataclasses import dataclass

from grpc_steady._support.durations import format_duration


@dataclass(frozen=True, kw_only=True)
class Workload:
    latency: float = 0.005
    rate: float = 100
    backends: int = 3
    mix: bool = False
    """Whether slow calls and idle streams share the channel."""
    duration: float | None = None

    @property
    def deadline(self) -> float:
        return max(1.0, 8 * self.latency)

    @property
    def slow_latency(self) -> float:
        """What the slow method of a mix takes."""
        return self.latency + max(0.2, 2 * self.latency)

    @property
    def hedged_latency(self) -> float:
        """The most that a read may take when its first attempt is lost: 20 ms at a latency of 5 ms."""
        return 2.5 * self.latency + 0.0075

    @property
    def warm_up(self) -> float:
        """Long enough to connect, and for a client that learns to see 50 answers."""
        return max(1.5, 3 * self.latency + 50 / self.rate)

    @property
    def measured(self) -> float:
        """Long enough for a 99th percentile to rest on more than one call."""
        return self.duration or max(4.0, 3 * self.deadline, 200 / self.rate)

    def __str__(self) -> str:
        mix = f", beside {format_duration(self.slow_latency)} calls and idle streams" if self.mix else ""
        backends = (
            "one backend that answers" if self.backends == 1 else f"{self.backends} backends that answer"
        )
        return (
            f"{self.rate:g} calls a second for {format_duration(self.measured)}{mix}; "
            f"{backends} in {format_duration(self.latency)}; "
            f"deadline {format_duration(self.deadline)}"
        )
