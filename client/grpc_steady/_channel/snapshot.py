"""A channel's state at one moment."""

from dataclasses import dataclass, field

import grpc

from grpc_steady._balancer.balancer import Balancer
from grpc_steady._balancer.connection import Connection, Phase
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
    addresses: tuple[str, ...]
    """Those in use: at most `max_addresses` of the last good answer."""
    lookup_error: str | None
    dial_errors: dict[str, str]
    connections: tuple[ConnectionSnapshot, ...]
    retry_budget: float
    hedge_budget: float
    policy: Policy = field(repr=False)
    """With the service config and the options worked in. See `Policy.for_method`."""

    def __str__(self) -> str:
        ready = sum(connection.state == "ready" for connection in self.connections)
        open_calls = sum(connection.open_calls for connection in self.connections)
        return (
            f"{self.target} {self.state.name}, addresses: {len(self.addresses)}, "
            f"ready connections: {ready} of {len(self.connections)}, open calls: {open_calls}"
        )


def take(
    balancer: Balancer, policy: Policy, state: grpc.ChannelConnectivity, lookup_error: str | None, now: float
) -> Snapshot:
    pool = balancer.pool
    connections = sorted(pool.everything(), key=lambda connection: connection.number)
    return Snapshot(
        target=balancer.outbox.target,
        state=state,
        addresses=tuple(dict.fromkeys(slot.address for slot in pool.slots if slot.listed)),
        lookup_error=lookup_error,
        dial_errors={slot.address: slot.error for slot in pool.slots if slot.error},
        connections=tuple(_describe(connection, now) for connection in connections),
        retry_budget=balancer.budgets.retries.balance(),
        hedge_budget=balancer.budgets.hedges.balance(),
        policy=policy,
    )


def _describe(connection: Connection, now: float) -> ConnectionSnapshot:
    state: str = connection.phase.value
    if connection.phase is Phase.READY:
        state = connection.ejected or ("in doubt" if connection.in_doubt else state)
    return ConnectionSnapshot(
        number=connection.number,
        address=connection.address,
        state=state,
        age=max(now - connection.ready_at, 0.0),
        open_calls=connection.open_calls,
        latency=connection.latency,
    )
