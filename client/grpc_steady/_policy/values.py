"""What the fields of a `Policy` hold."""

from dataclasses import dataclass
from typing import Literal

from grpc_steady._policy import checks
from grpc_steady._policy.checks import Duration

Balance = Literal["fastest", "round_robin", "first"]

MAX_CONNECTIONS_PER_ADDRESS = 256  # a typo must not use up the descriptors


@dataclass(frozen=True, kw_only=True)
class Keepalive:
    """HTTP/2 pings. An untouched server ends a connection that pings more often than every 300 s."""

    interval: Duration = 305.0
    timeout: Duration = 20.0
    without_calls: bool = False

    def __post_init__(self) -> None:
        for name in ("interval", "timeout"):
            vars(self)[name] = checks.duration(f"Keepalive.{name}", getattr(self, name))
        checks.instance("Keepalive.without_calls", self.without_calls, bool)


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    """A tiny call to a connection that has gone quiet. With no answer in `timeout`, it is taken out."""

    timeout: Duration = 1.0

    def __post_init__(self) -> None:
        vars(self)["timeout"] = checks.duration("Heartbeat.timeout", self.timeout)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Extra attempts: each call earns `ratio` of one, and at most `burst` are saved up."""

    ratio: float = 0.15
    burst: int = 10

    def __post_init__(self) -> None:
        checks.number("Budget.ratio", self.ratio, most=100)
        checks.count("Budget.burst", self.burst)


@dataclass(frozen=True, kw_only=True)
class Throttle:
    """A service config's `retryThrottling` (gRFC A6), in place of a `Budget`."""

    max_tokens: float
    token_ratio: float

    def __post_init__(self) -> None:
        checks.number("Throttle.max_tokens", self.max_tokens, least=0.001)
        checks.number("Throttle.token_ratio", self.token_ratio, least=0.001)


@dataclass(frozen=True, kw_only=True)
class SizeLimits:
    """The largest messages, in bytes. They can only lower the channel's own limits."""

    request: int | None = None
    response: int | None = None

    def __post_init__(self) -> None:
        for name in ("request", "response"):
            if getattr(self, name) is not None:
                checks.count(f"SizeLimits.{name}", getattr(self, name), least=0, most=2**32 - 1)
