"""Lays one source of settings over another."""

from dataclasses import replace

from grpc_steady._policy.patterns import Layers, matches
from grpc_steady._policy.policy import Budget, Policy


def overlay(weaker: Policy, stronger: Policy) -> Policy:
    """What `stronger` sets wins, and the rest is as in `weaker`."""
    wins = stronger.given()
    if not (wins and weaker.given()):
        return stronger if wins else weaker
    merged = weaker.given() | wins
    if "connections_per_address" in wins:
        most = max(weaker.max_connections_per_address, stronger.connections_per_address)
        merged["max_connections_per_address"] = wins.get("max_connections_per_address", most)
    elif weaker.connections_per_address > wins.get("max_connections_per_address", float("inf")):
        merged["connections_per_address"] = stronger.max_connections_per_address
    if weaker.methods:
        below = under_budget(weaker) if isinstance(wins.get("retry_budget"), Budget) else weaker
        merged["methods"] = Layers(below.methods, stronger.methods)
    if weaker.size_limits:
        merged["size_limits"] = {
            name: limits
            for name, limits in weaker.size_limits.items()
            if not any(matches(pattern, name) for pattern in stronger.size_limits)
        } | dict(stronger.size_limits)
    return Policy(**merged)


def under_budget(policy: Policy) -> Policy:
    """The default budget spares a service config's retries. One that somebody asked for does not."""
    tables = [
        {
            pattern: replace(method, retry=replace(retry, budgeted=True))
            if (retry := method.given().get("retry"))
            else method
            for pattern, method in table.items()
        }
        for table in Layers(policy.methods).tables
    ]
    return replace(policy, methods=Layers(*tables))
