"""Lays one source of settings over another."""

from grpc_steady._policy.method import under_budget
from grpc_steady._policy.patterns import Layers, matches
from grpc_steady._policy.policy import Policy
from grpc_steady._policy.values import Budget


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
        below = (
            under_budget(weaker.methods) if isinstance(wins.get("retry_budget"), Budget) else weaker.methods
        )
        merged["methods"] = Layers(below, stronger.methods)
    if weaker.size_limits:
        merged["size_limits"] = {
            name: limits
            for name, limits in weaker.size_limits.items()
            if not any(matches(pattern, name) for pattern in stronger.size_limits)
        } | dict(stronger.size_limits)
    return Policy(**merged)
