"""Turns findings into settings that fit the server, as Python or a config file to paste."""

import json
import math
from dataclasses import dataclass, field

from grpc_steady._policy import checks
from grpc_steady._policy.policy import Policy
from grpc_steady._policy.toml_values import kinds_of, quoted, written
from grpc_steady._policy.values import Keepalive
from grpc_steady._support.durations import format_duration
from grpc_steady_tools.probe.findings import REPORTED_HEALTH, Findings

# A limit may have been seen 10% late and strike 10% early, and our own timer may run 10% late.
_MARGIN = 2 / 3
_SHORTEST_KEEPALIVE = 10.0  # gRFC A8's floor for clients
_PING_MARGIN = 1.1


@dataclass(frozen=True)
class Setting:
    value: object
    why: str


@dataclass
class Advice:
    """`Policy` fields that differ from the defaults, and options for a plain grpcio channel."""

    policy: dict[str, Setting] = field(default_factory=dict)
    options: dict[str, Setting] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def policy_code(self) -> str:
        names = "Keepalive, Policy" if "keepalive" in self.policy else "Policy"
        lines = "".join(f"    {name}={_code(one.value)},  # {one.why}\n" for name, one in self.policy.items())
        call = f"Policy(\n{lines})" if lines else "Policy()  # the defaults fit all that was seen"
        return f"from grpc_steady import {names}\n\npolicy = {call}"

    def config_file(self, target: str) -> str:
        kinds = kinds_of(Policy)
        lines = [f"# {note}" for note in self.notes] + [f"[targets.{quoted(target)}]"]
        lines += [
            f"{name} = {written(one.value, kinds[name])}  # {one.why}" for name, one in self.policy.items()
        ]
        return "\n".join(lines if self.policy else [*lines, "# the defaults fit all that was seen"])

    def options_code(self) -> str:
        lines = "".join(
            f'    ("{name}", {one.value!r}),  # {one.why}\n' for name, one in self.options.items()
        )
        return f"options = [\n{lines}]"


def advise(findings: Findings, health_service: str) -> Advice:
    advice = Advice()
    _advise_on_age(advice, findings)
    _advise_on_idleness(advice, findings)
    _advise_on_pings(advice, findings)
    _advise_on_balancing(advice, findings, health_service)
    return advice


def _advise_on_age(advice: Advice, findings: Findings) -> None:
    age = findings.limits.max_connection_age
    if age:
        _shorten(advice, "connection_lifetime", age * _MARGIN, f"under the max age of {format_duration(age)}")
        advice.notes.append(
            "Plain grpcio has no connection lifetime: it reconnects after each max-age GOAWAY."
        )


def _advise_on_idleness(advice: Advice, findings: Findings) -> None:
    limits = findings.limits
    bounds = []
    if idle := limits.max_connection_idle:
        bounds.append((idle * _MARGIN, f"under the idle limit of {format_duration(idle)}"))
    if limits.silent_drop:
        bounds.append(
            (_safe_silence(findings), f"dropped silently within {format_duration(limits.silent_drop)}")
        )
        if not limits.silence_survived:
            advice.notes.append("No silence was seen to be safe: watch for a shorter time to find one.")
    if bounds:
        seconds, why = min(bounds)
        _shorten(advice, "idle_timeout", seconds, why)
        # grpcio looks once per period, so it takes up to two.
        advice.options["grpc.client_idle_timeout_ms"] = Setting(_milliseconds(seconds / 2), why)


def _safe_silence(findings: Findings) -> float:
    limits = findings.limits
    if limits.silent_drop is None:
        return math.inf
    return (limits.silence_survived or limits.silent_drop / 2) * _MARGIN


def _advise_on_pings(advice: Advice, findings: Findings) -> None:
    default, tolerated, needed = Keepalive(), findings.min_ping_interval, _safe_silence(findings)
    default_interval = checks.seconds(default.interval)
    interval, why = default_interval, "safe with a server's default ping limit"
    if tolerated is not None:
        wanted = min(_SHORTEST_KEEPALIVE, needed)
        interval = min(interval, round(max(tolerated * _PING_MARGIN, wanted), 3))
        why = (
            f"the server tolerates a ping every {format_duration(tolerated)}"
            if tolerated
            else "no ping limit"
        )
    if interval < default_interval:
        advice.policy["keepalive"] = Setting(Keepalive(interval=interval), why)
    if interval > needed:
        cure = "let the server accept faster pings" if tolerated else "find the tolerated rate with --pings"
        advice.notes.append(f"These pings are too rare to keep a silent call from being dropped: {cure}.")
    timeout = _milliseconds(checks.seconds(default.timeout))
    advice.options["grpc.keepalive_time_ms"] = Setting(_milliseconds(interval), why)
    advice.options["grpc.keepalive_timeout_ms"] = Setting(timeout, "for data that TCP cannot deliver")
    advice.options["grpc.http2.ping_timeout_ms"] = Setting(timeout, "for a ping that gets no answer")
    advice.options["grpc.http2.max_pings_without_data"] = Setting(0, "keep pinging under a silent call")


def _advise_on_balancing(advice: Advice, findings: Findings, health_service: str) -> None:
    if findings.dns_ttl is not None:
        _shorten(advice, "dns_refresh", max(findings.dns_ttl, 1), "the name's TTL is short")
    config: dict[str, object] = {}
    reasons = []
    has_health = any(backend.health in REPORTED_HEALTH for backend in findings.reached)
    if has_health and (obstacle := _obstacle_to_following_health(findings)):
        advice.notes.append(f"Do not let the channel follow this server's health: {obstacle}.")
        has_health = False
    if has_health:
        advice.policy["health_service"] = Setting(health_service, "the server reports its health")
    if len(findings.reached) > 1:
        config["loadBalancingConfig"] = [{"round_robin": {}}]
        reasons.append(f"{len(findings.reached)} addresses")
        if has_health:
            config["healthCheckConfig"] = {"serviceName": health_service}
    if streams := findings.max_concurrent_streams:
        config["connectionScaling"] = {"maxConnectionsPerSubchannel": Policy().max_connections_per_address}
        reasons.append(f"{streams} streams per connection")
    if config:
        advice.options["grpc.service_config"] = Setting(json.dumps(config), ", ".join(reasons))


def _obstacle_to_following_health(findings: Findings) -> str | None:
    if findings.max_concurrent_streams == 1:
        return "the watch would take a connection's only stream"
    for backend in findings.reached:
        if backend.health in REPORTED_HEALTH and backend.health_watch not in REPORTED_HEALTH:
            return f"a channel's watch carries no metadata, and got {backend.health_watch}"
        if backend.health not in (*REPORTED_HEALTH, "UNIMPLEMENTED"):
            return f"one address answered the check with {backend.health}"
    return None


def _shorten(advice: Advice, name: str, seconds: float, why: str) -> None:
    if seconds < (getattr(Policy(), name) or math.inf):
        advice.policy[name] = Setting(float(f"{seconds:.3g}"), why)


def _milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))


def _code(value: object) -> str:
    if isinstance(value, Keepalive):
        return f"Keepalive(interval={value.interval:g})"
    return f"{value:g}" if isinstance(value, float) else repr(value)
