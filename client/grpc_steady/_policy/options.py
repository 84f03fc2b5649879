"""Reconciles grpcio's channel options with a policy, and makes the options of each connection."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from grpc_steady._policy import checks
from grpc_steady._policy.checks import seconds, seconds_or_never
from grpc_steady._policy.given_options import LARGEST_INT, GivenOptions
from grpc_steady._policy.given_options import Options as Options
from grpc_steady._policy.merge import overlay
from grpc_steady._policy.policy import BLANK, Policy
from grpc_steady._policy.service_config_option import ServiceConfigOption
from grpc_steady._policy.values import Keepalive
from grpc_steady._support import plain_grpcio, wire

# What grpcio, and we, keep of a call's requests in order to send them again.
REPLAY_BYTES = 8 * 1024 * 1024

_NEVER_MS = LARGEST_INT

# grpcio's own defaults and floors, which hold wherever its options speak and the policy does not.
_GRPCIO_RETRY_BUFFER = 256 * 1024
_GRPCIO_CONNECTION_CAP = 10
_GRPCIO_PING_TIMEOUT_MS = 60_000
_GRPCIO_PINGS_WITHOUT_DATA = 2
_GRPCIO_SHORTEST_BACKOFF = 0.1

# grpcio redials by itself only while it waits for a backend to report SERVING. Our own longest wait is this.
_HEALTH_REDIAL_MS = 2000
# Time for a new connection to be given its first call.
_SHORTEST_IDLE = 0.1
# It also tells dead from paused, and options are often given in seconds by mistake.
_SHORTEST_KEEPALIVE_TIMEOUT = 1.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A policy with the options worked in, and the options that go to grpcio as they are."""

    policy: Policy
    passed_on: Options
    first_redial: float | None
    longest_redial: float | None
    retry_buffer_size: int
    """A write that may have run is not repeated once its metadata and requests exceed this many bytes."""
    notes: tuple[str, ...]
    """What the options say in vain."""

    def option(self, key: str) -> Any:
        return next((value for name, value in self.passed_on if name == key), None)


def settle(policy: Policy | None, options: Iterable[tuple[str, Any]] | None) -> Settings:
    """The options mean what they do to grpcio, and whatever `policy` sets beats them."""
    checks.instance("policy", policy, Policy, type(None))
    policy, given = policy or BLANK, GivenOptions(options)
    first_redial = given.seconds("grpc.initial_reconnect_backoff_ms", least=_GRPCIO_SHORTEST_BACKOFF)
    longest_redial = given.seconds("grpc.max_reconnect_backoff_ms", least=_GRPCIO_SHORTEST_BACKOFF)
    fields = _service_config(given).given() | _timeouts(given) | _keepalive(given, policy)
    asked = Policy(**fields) if fields else BLANK
    buffer_size = _retry_buffer_size(given, asked, policy)
    policy = overlay(asked, policy)
    if given.integer("grpc.use_local_subchannel_pool") == 0:
        given.notes.append(
            "the option grpc.use_local_subchannel_pool is ignored: connections are never shared"
        )
    given.notes += [
        f"the option {key} has no effect on names that grpc-steady looks up; see Policy.dns_refresh"
        for key, _ in given.rest()
        if key.startswith("grpc.dns_")
    ]
    return Settings(
        policy=policy,
        first_redial=first_redial,
        longest_redial=longest_redial,
        retry_buffer_size=buffer_size,
        passed_on=given.rest(),
        notes=tuple(given.notes),
    )


def _service_config(given: GivenOptions) -> Policy:
    config = ServiceConfigOption(
        given.text("grpc.service_config"),
        given.notes.append,
        per_attempt_timeouts=bool(given.integer(plain_grpcio.PER_ATTEMPT_TIMEOUT_SWITCH)),
    )
    balancer, cap = (
        given.text("grpc.lb_policy_name"),
        given.integer("grpc.max_connections_per_subchannel_cap"),
    )
    minimal_stack = given.integer("grpc.minimal_stack", keep=True)
    return config.policy(
        balancer=None if balancer is None else balancer.decode(errors="replace"),
        retries=given.integer("grpc.enable_retries", keep=True) != 0 and not minimal_stack,
        health=not given.integer("grpc.inhibit_health_checking"),
        connection_cap=_GRPCIO_CONNECTION_CAP if cap is None else max(cap, 1),
    )


def _timeouts(given: GivenOptions) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if (idle := given.seconds("grpc.client_idle_timeout_ms", least=_SHORTEST_IDLE)) is not None:
        fields["idle_timeout"] = None if _milliseconds(idle) == _NEVER_MS else idle
    # Despite its name, this is the least time that a dial is given. grpcio gives later dials more.
    connect = given.seconds("grpc.min_reconnect_backoff_ms", least=_GRPCIO_SHORTEST_BACKOFF)
    if connect is not None and connect > seconds_or_never(Policy.connect_timeout):
        fields["connect_timeout"] = connect
    return fields


def _keepalive(given: GivenOptions, policy: Policy) -> dict[str, Any]:
    without_calls = given.integer("grpc.keepalive_permit_without_calls")
    read: dict[str, Any] = {
        "interval": given.seconds("grpc.keepalive_time_ms", least=0.001),
        "timeout": given.seconds("grpc.keepalive_timeout_ms", least=_SHORTEST_KEEPALIVE_TIMEOUT),
        "without_calls": None if without_calls is None else bool(without_calls),
    }
    stated = {name: value for name, value in read.items() if value is not None}
    if "keepalive" in policy.given():
        given.integer("grpc.http2.ping_timeout_ms")
        return {}
    if not stated:
        return {}
    # Under these options grpcio pings less and waits longer than they say, and programs rely on it.
    given.add_default("grpc.http2.ping_timeout_ms", _GRPCIO_PING_TIMEOUT_MS)
    given.add_default("grpc.http2.max_pings_without_data", _GRPCIO_PINGS_WITHOUT_DATA)
    return {
        "keepalive": None if _milliseconds(stated.get("interval", 0)) == _NEVER_MS else Keepalive(**stated)
    }


def _retry_buffer_size(given: GivenOptions, *policies: Policy) -> int:
    size = given.integer("grpc.per_rpc_retry_buffer_size", keep=True)
    if size is not None:
        return max(size, 0)
    retries = (method.given().get("retry") for policy in policies for method in policy.methods.values())
    from_config = any(retry and retry.non_idempotent and not retry.budgeted for retry in retries)
    return _GRPCIO_RETRY_BUFFER if from_config else REPLAY_BYTES


def connection_options(settings: Settings, *, nonce: str, ping_interval: float | None) -> Options:
    """The options of one connection. The user's come first, so they beat ours."""
    policy = settings.policy
    options: Options = [
        *settings.passed_on,
        ("grpc.secondary_user_agent", wire.user_agent(nonce)),
        ("grpc.service_config", json.dumps(_connection_config(policy))),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.max_connections_per_subchannel_cap", policy.max_connections_per_address),
        ("grpc.client_idle_timeout_ms", _NEVER_MS),
        ("grpc.min_reconnect_backoff_ms", _milliseconds(seconds_or_never(policy.connect_timeout))),
        ("grpc.max_reconnect_backoff_ms", _HEALTH_REDIAL_MS),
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
