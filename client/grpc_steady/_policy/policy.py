"""The settings of a channel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType, NoneType
from typing import Any, Literal, get_args

from grpc_steady._policy import checks, service_config
from grpc_steady._policy.checks import Duration
from grpc_steady._policy.method import Method, check_pattern, effective
from grpc_steady._policy.patterns import Layers
from grpc_steady._policy.stated import Stated
from grpc_steady._policy.values import (
    MAX_CONNECTIONS_PER_ADDRESS,
    Balance,
    Budget,
    Heartbeat,
    Keepalive,
    SizeLimits,
    Throttle,
)

_SHORTEST_REFRESH = 0.01  # less is a busy loop against the DNS server


@dataclass(frozen=True, kw_only=True)
class Policy(Stated):
    """How a channel behaves. Durations are seconds or `timedelta`, and None turns a thing off."""

    connection_lifetime: Duration | None = 300.0
    idle_timeout: Duration | None = 100.0
    dns_refresh: Duration | None = 10.0
    connections_per_address: int = 1
    max_connections_per_address: int = 8
    max_addresses: int | None = 32
    connect_timeout: Duration | None = 20.0
    outage_wait: Duration | None = 2.0
    keepalive: Keepalive | None = Keepalive()
    heartbeat: Heartbeat | bool | None = None
    health_service: str | None = None
    balance: Balance = "fastest"
    shuffle_addresses: bool = False
    zone: str | None = None
    max_calls: int | Literal["adaptive"] | None = None
    retry_budget: Budget | Throttle | None = Budget()
    hedge_budget: Budget | None = Budget(ratio=0.05)
    methods: Mapping[str, Method] = field(default_factory=dict, hash=False)
    size_limits: Mapping[str, SizeLimits] = field(default_factory=dict, hash=False)

    def __post_init__(self, _stated: object) -> None:
        least = {"dns_refresh": _SHORTEST_REFRESH, "outage_wait": 0}
        for name in ("connection_lifetime", "idle_timeout", "connect_timeout", *least):
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = checks.duration(f"Policy.{name}", value, least=least.get(name, 0.001))
        self._check_counts()
        if isinstance(self.heartbeat, bool):
            vars(self)["heartbeat"] = Heartbeat() if self.heartbeat else None
        checks.instance("Policy.keepalive", self.keepalive, Keepalive, NoneType)
        checks.instance("Policy.heartbeat", self.heartbeat, Heartbeat, NoneType)
        checks.instance("Policy.health_service", self.health_service, str, NoneType)
        checks.instance("Policy.zone", self.zone, str, NoneType)
        checks.instance("Policy.shuffle_addresses", self.shuffle_addresses, bool)
        checks.instance("Policy.retry_budget", self.retry_budget, Budget, Throttle, NoneType)
        checks.instance("Policy.hedge_budget", self.hedge_budget, Budget, NoneType)
        if self.balance not in get_args(Balance):
            raise ValueError(f"Policy.balance must be one of {get_args(Balance)}, not {self.balance!r}")
        if not isinstance(self.methods, Layers):
            self._freeze_patterns("methods", Method)
        self._freeze_patterns("size_limits", SizeLimits)
        for pattern in self.size_limits:
            if "*" in pattern.removesuffix("/*") and pattern != "*":
                raise ValueError(f"Policy.size_limits: {pattern!r} must be a method, a whole service or *")

    def _check_counts(self) -> None:
        for name in ("connections_per_address", "max_connections_per_address"):
            checks.count(f"Policy.{name}", getattr(self, name), most=MAX_CONNECTIONS_PER_ADDRESS)
        if self.connections_per_address > self.max_connections_per_address:
            raise ValueError(
                f"Policy.connections_per_address ({self.connections_per_address}) is more than "
                f"max_connections_per_address ({self.max_connections_per_address}): raise that too"
            )
        if isinstance(self.max_calls, str) and self.max_calls != "adaptive":
            raise ValueError(f'Policy.max_calls must be a number or "adaptive", not {self.max_calls!r}')
        if self.max_calls not in (None, "adaptive"):
            checks.count("Policy.max_calls", self.max_calls)
        if self.max_addresses is not None:
            checks.count("Policy.max_addresses", self.max_addresses)

    def _freeze_patterns(self, name: str, kind: type) -> None:
        checks.instance(f"Policy.{name}", getattr(self, name), Mapping)
        entries = {}
        for pattern, value in getattr(self, name).items():
            checks.instance(f"Policy.{name}[{pattern!r}]", value, kind)
            key = check_pattern(f"Policy.{name}", pattern)
            if key in entries:
                raise ValueError(f"Policy.{name} has {key!r} twice")
            entries[key] = value
        vars(self)[name] = MappingProxyType(entries)

    def __reduce__(self) -> tuple[Any, ...]:
        # Read-only mappings cannot be pickled, and worker processes are handed policies.
        plain = {
            name: dict(value) if isinstance(value, MappingProxyType) else value
            for name, value in self.given().items()
        }
        return _rebuild, (plain,)

    def for_method(self, name: str, *, streaming: bool = False) -> Method:
        """The settings in force for `"pkg.Service/Method"`, with every field filled in."""
        return effective(self.methods, name.removeprefix("/"), streaming=streaming)

    @classmethod
    def from_service_config(cls, config: str | bytes | Mapping[str, Any], **fields: Any) -> Policy:
        """Read a standard gRPC service config. `fields` set what it has no words for."""
        return service_config.read(cls, cls(**fields).given(), config)

    @classmethod
    def behind_mesh(cls, **fields: Any) -> Policy:
        """Leave balancing and retries to a proxy. Deadlines and the replacing of old connections stay."""
        methods = dict(fields.pop("methods", {}))
        methods["*"] = Method(**{"retry": None} | methods.get("*", Method()).given())
        return cls(balance=fields.pop("balance", "first"), **fields, methods=methods)


BLANK = Policy()
"""It sets nothing. Some libraries make a channel for each request, and need not check a new one each time."""


def _rebuild(fields: dict[str, Any]) -> Policy:
    return Policy(**fields)
