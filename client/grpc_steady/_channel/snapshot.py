"""A channel's state at one moment."""

import enum
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass

import grpc

from grpc_steady._balancer.connection import Connection, Phase, Silence
from grpc_steady._call.dispatcher import Dispatcher
from grpc_steady._policy.method import UNSET
from grpc_steady._policy.policy import Policy


@dataclass(frozen=True, kw_only=True)
class ConnectionSnapshot:
    number: int
    address: str
    state: str
    """connecting, checking, not serving, ready, in doubt, unresponsive, failing or closing."""
    age: float
    open_calls: int
    latency: float | None
    """Of its latest successful unary attempt."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    target: str
    state: grpc.ChannelConnectivity
    addresses: tuple[str, ...] = ()
    """Those in use or being tried, of the last good answer."""
    lookup_error: str | None = None
    dial_errors: dict[str, str] = field(default_factory=dict)
    connections: tuple[ConnectionSnapshot, ...] = ()
    retry_budget: float = math.inf
    hedge_budget: float = math.inf
    policy: Policy = field(repr=False)
    """With the service config and the options worked in. See `Policy.for_method`."""

    def to_json(self) -> str:
        """Durations are seconds, an unlimited budget is null, and a function is its name."""
        return json.dumps(_plain(self))

    def __str__(self) -> str:
        ready = sum(connection.state == "ready" for connection in self.connections)
        open_calls = sum(connection.open_calls for connection in self.connections)
        return (
            f"{self.target} {self.state.name}, addresses: {len(self.addresses)}, "
            f"ready connections: {ready} of {len(self.connections)}, open calls: {open_calls}"
        )


def take(core: Dispatcher, state: grpc.ChannelConnectivity, lookup_error: str | None) -> Snapshot:
    """Needs the lock."""
    pool, now = core.balancer.pool, core.now()
    connections, errors = sorted(pool.connections(), key=lambda each: each.number), pool.dial_errors()
    return Snapshot(
        target=core.target,
        state=state,
        addresses=tuple(errors),
        lookup_error=lookup_error,
        dial_errors={address: error for address, error in errors.items() if error},
        connections=tuple(_describe(connection, now) for connection in connections),
        retry_budget=core.budgets.retries_left(),
        hedge_budget=core.budgets.hedges.balance(),
        policy=core.settings.policy,
    )


def _describe(connection: Connection, now: float) -> ConnectionSnapshot:
    state: str = connection.phase.value
    if connection.phase is Phase.READY:
        if connection.silence is Silence.UNRESPONSIVE:
            state = "unresponsive"
        elif connection.subchannel.failing:
            state = "failing"
        elif connection.silence:
            state = "in doubt"
    return ConnectionSnapshot(
        number=connection.number,
        address=connection.address,
        state=state,
        age=max(now - connection.ready_at, 0.0),
        open_calls=connection.open_calls,
        latency=connection.latency,
    )


def _plain(value: object) -> object:
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value) if each.name[0] != "_"}
    match value:
        case enum.Enum():
            return value.name
        case Mapping():
            return {key: _plain(item) for key, item in value.items() if item is not UNSET}
        case frozenset():
            return sorted(map(_plain, value), key=str)
        case tuple() | list():
            return [_plain(item) for item in value]
        case float() if math.isinf(value):
            return None
    return getattr(value, "__qualname__", type(value).__name__) if callable(value) else value
