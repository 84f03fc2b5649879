"""Reconciles grpcio's channel options with a policy, and makes the options of each connection."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from grpc_steady._policy import checks
from grpc_steady._policy.checks import seconds, seconds_or_never
from grpc_steady._policy.merge import with_field
from grpc_steady._policy.method import Method
from grpc_steady._policy.policy import Keepalive, Policy
from grpc_steady._policy.service_config import apply_service_config, balancer
from grpc_steady._support import wire

Options = list[tuple[str, Any]]

# What grpcio, and we, keep of a call's requests in order to send them again.
REPLAY_BYTES = 8 * 1024 * 1024

_NEVER_MS = 2**31 - 1
_USER_AGENTS = ("grpc.primary_user_agent", "grpc.secondary_user_agent")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A policy with the options worked in, and the options that go to grpcio as they are."""

    policy: Policy
    passed_on: Options
    first_redial: float | None
    longest_redial: float | None

    def option(self, key: str) -> Any:
        return next((value for name, value in self.passed_on if name == key), None)


def settle(policy: Policy | None, options: Iterable[tuple[str, Any]] | None) -> Settings:
    checks.instance("policy", policy, Policy, type(None))
    policy = policy or Policy()
    pairs = [_checked(pair) for pair in options or ()]
    # Of two equal keys grpcio takes the first, apart from user agents, which it joins.
    given = {key: value for key, value in reversed(pairs) if key not in _USER_AGENTS}
    config = given.pop("grpc.service_config", None)
    if (name := given.pop("grpc.lb_policy_name", None)) is not None:
        # A service config's choice comes first, as in grpcio.
        chosen = config is not None and apply_service_config(Policy(), config).balance != "fastest"
        if not chosen:
            source = "the option grpc.lb_policy_name"
            policy = with_field(
                policy,
                "balance",
                balancer(source, name.decode() if isinstance(name, bytes) else str(name)),
                source,
            )
    no_retries = given.get("grpc.enable_retries") == 0
    if no_retries:
        _refuse_retries(policy)
    if config is not None:
        policy = apply_service_config(policy, config)
    if no_retries:
        methods = {"*": Method()} | dict(policy.methods)
        policy = replace(
            policy, methods={key: replace(m, retry=None, hedge=None) for key, m in methods.items()}
        )
    if given.get("grpc.use_local_subchannel_pool") == 0:
        raise ValueError("the option grpc.use_local_subchannel_pool=0 would share connections: leave it out")
    if (idle := _take_seconds(given, "grpc.client_idle_timeout_ms")) is not None:
        idle_timeout = None if idle * 1000 >= _NEVER_MS else idle
        policy = with_field(policy, "idle_timeout", idle_timeout, "the option grpc.client_idle_timeout_ms")
    if (connect := _take_seconds(given, "grpc.min_reconnect_backoff_ms")) is not None:
        # Despite its name this is the connect timeout, and grpcio allows a first dial a second anyway.
        source = "the option grpc.min_reconnect_backoff_ms"
        policy = with_field(policy, "connect_timeout", max(connect, 1.0), source)
    return Settings(
        policy=_with_keepalive(policy, given),
        first_redial=_take_seconds(given, "grpc.initial_reconnect_backoff_ms"),
        longest_redial=_take_seconds(given, "grpc.max_reconnect_backoff_ms"),
        passed_on=[*given.items(), *(pair for pair in pairs if pair[0] in _USER_AGENTS)],
    )


def _refuse_retries(policy: Policy) -> None:
    for pattern, method in policy.methods.items():
        for name in ("retry", "hedge"):
            if method.given().get(name):
                raise ValueError(
                    f"the option grpc.enable_retries=0 contradicts Method.{name} for {pattern!r}"
                )


def _checked(pair: object) -> tuple[str, Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[0], str | bytes):
        raise TypeError("options must be a list of (name, value) pairs")
    key = pair[0].decode() if isinstance(pair[0], bytes) else pair[0]
    # grpcio takes a float for a pointer, and says nothing.
    if isinstance(pair[1], float) or not (isinstance(pair[1], str | bytes) or hasattr(pair[1], "__int__")):
        raise TypeError(f"the option {key} must be an int or a string, not a {type(pair[1]).__name__}")
    if isinstance(pair[1], int):
        checks.number(f"the option {key}", int(pair[1]), least=-(2**31), most=2**31 - 1)
    return key, pair[1]


def _take_seconds(given: dict[str, Any], key: str) -> float | None:
    return checks.count(f"the option {key}", given.pop(key)) / 1000 if key in given else None


def _with_keepalive(policy: Policy, given: dict[str, Any]) -> Policy:
    stated: dict[str, Any] = {
        "interval": _take_seconds(given, "grpc.keepalive_time_ms"),
        "timeout": _take_seconds(given, "grpc.keepalive_timeout_ms"),
    }
    if (without_calls := given.pop("grpc.keepalive_permit_without_calls", None)) is not None:
        checks.instance("the option grpc.keepalive_permit_without_calls", without_calls, int)
        stated["without_calls"] = bool(without_calls)
    stated = {name: value for name, value in stated.items() if value is not None}
    if not stated:
        return policy
    source = "the grpc.keepalive_* options"
    if stated.get("interval", 0) * 1000 >= _NEVER_MS:
        return with_field(policy, "keepalive", None, source)
    current, default = policy.keepalive, Keepalive()
    if current is None or any(
        getattr(current, name) not in (value, getattr(default, name)) for name, value in stated.items()
    ):
        raise ValueError(f"{source} contradict Policy.keepalive={current!r}: keep one of them")
    return replace(policy, keepalive=replace(current, **stated))


def connection_options(settings: Settings, *, nonce: str, ping_interval: float | None) -> Options:
    """The options of one connection. The user's come first, so they beat ours."""
    policy = settings.policy
    options: Options = [
        *settings.passed_on,
        ("grpc.secondary_user_agent", wire.user_agent(nonce)),
        ("grpc.service_config", json.dumps(_connection_config(policy))),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.max_connections_per_subchannel_cap", policy.max_connections_per_address),
        ("grpc.per_rpc_retry_buffer_size", REPLAY_BYTES),
        ("grpc.client_idle_timeout_ms", _NEVER_MS),
        ("grpc.min_reconnect_backoff_ms", _milliseconds(seconds_or_never(policy.connect_timeout))),
        # grpcio redials by itself only while it waits for a backend to report SERVING.
        ("grpc.max_reconnect_backoff_ms", 2000),
    ]
    if policy.keepalive and ping_interval:
        timeout = _milliseconds(seconds(policy.keepalive.timeout))
        options += [
            ("grpc.keepalive_time_ms", _milliseconds(ping_interval)),
            ("grpc.keepalive_timeout_ms", timeout),
            # This one, not the one above, is what times a ping out.
            ("grpc.http2.ping_timeout_ms", timeout),
            ("grpc.keepalive_permit_without_calls", int(policy.keepalive.without_calls)),
            ("grpc.http2.max_pings_without_data", 0),
        ]
    return options


def _milliseconds(duration: float) -> int:
    return round(min(duration * 1000, _NEVER_MS))


def _connection_config(policy: Policy) -> dict[str, Any]:
    """What grpcio carries out. It holds no retry policy, so attempts never multiply."""
    scaling = policy.max_connections_per_address // policy.connections_per_address
    config: dict[str, Any] = {"connectionScaling": {"maxConnectionsPerSubchannel": scaling}}
    if policy.health_service is not None:
        # grpcio's pick_first ignores health.
        config["loadBalancingConfig"] = [{"round_robin": {}}]
        config["healthCheckConfig"] = {"serviceName": policy.health_service}
    for pattern, limits in policy.size_limits.items():
        parts = dict(zip(("service", "method"), pattern.split("/"), strict=False))
        sizes = {"maxRequestMessageBytes": limits.request, "maxResponseMessageBytes": limits.response}
        entry = {"name": [{key: part for key, part in parts.items() if part != "*"}]}
        config.setdefault("methodConfig", []).append(
            entry | {k: v for k, v in sizes.items() if v is not None}
        )
    return config
