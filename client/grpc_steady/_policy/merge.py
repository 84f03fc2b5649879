"""Adds settings from a service config or from options to a policy, refusing contradictions."""

from dataclasses import replace
from typing import Any

from grpc_steady._policy.method import Method
from grpc_steady._policy.policy import Policy

_DEFAULT = Policy()


def with_field(policy: Policy, name: str, value: Any, source: str) -> Policy:
    """Let `source` beat the field's default, but not another value that the user chose."""
    if getattr(policy, name) not in (value, getattr(_DEFAULT, name)):
        raise ValueError(f"{source} contradicts Policy.{name}={getattr(policy, name)!r}: keep one of them")
    return replace(policy, **{name: value})


def with_methods(policy: Policy, methods: dict[str, dict[str, Any]], source: str) -> Policy:
    merged = dict(policy.methods)
    for pattern, added in methods.items():
        given = merged.get(pattern, Method()).given()
        for name in given.keys() & added.keys():
            if given[name] != added[name]:
                raise ValueError(f"{source} contradicts Method.{name} for {pattern!r}: keep one of them")
        merged[pattern] = Method(**given | added)
    return replace(policy, methods=merged)
