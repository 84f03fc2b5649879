"""One method of one channel: its settings, in the form that calls need."""

import math
from typing import Any, Literal

from grpc_steady._balancer.method import MethodStats
from grpc_steady._call.budget import Budgets, Throttled
from grpc_steady._policy.checks import seconds_or_never
from grpc_steady._policy.method import Hedge, Retry
from grpc_steady._policy.options import Settings
from grpc_steady._policy.patterns import matching
from grpc_steady._policy.policy import Policy

Kind = Literal["unary_unary", "unary_stream", "stream_unary", "stream_stream"]


class Route:
    """Never changes. New settings make new routes, and open calls keep theirs."""

    def __init__(
        self, settings: Settings, budgets: Budgets, path: str, kind: Kind, stats: MethodStats
    ) -> None:
        self.settings, self.budgets, self.path, self.kind, self.stats = settings, budgets, path, kind, stats
        self.name = path.removeprefix("/")
        self.unary = kind == "unary_unary"
        self.streams_requests = kind.startswith("stream")
        self.streams_responses = kind.endswith("stream")

        method: dict[str, Any] = settings.policy.for_method(path, streaming=not self.unary).given()
        self.idempotent: bool = method["idempotent"]
        self.retry: Retry | None = method["retry"]
        self.hedge: Hedge | None = method["hedge"]
        self.resume = method["resume"] if kind == "unary_stream" else None
        self.affinity = (
            method["affinity"] if not (self.streams_requests and callable(method["affinity"])) else None
        )
        self.wait_for_ready: bool | None = method["wait_for_ready"]
        self.default_timeout = seconds_or_never(method["default_timeout"])
        self.max_timeout = seconds_or_never(method["max_timeout"])
        self.attempt_timeout = seconds_or_never(method["attempt_timeout"])
        self.message_timeout = seconds_or_never(method["message_timeout"] if self.streams_responses else None)

        self.gated = self.unary and settings.policy.max_calls is not None
        self.retries = budgets.retries_of(self.retry, self.hedge)
        self.throttle = self.retries if isinstance(self.retries, Throttled) else None
        self.headers_commit = not self.idempotent and self.retry is not None and self.retry.non_idempotent
        """gRFC A6: it is repeated only by its retry policy, and only until response headers come."""
        self.sets_timers = (
            self.hedge is not None or min(self.attempt_timeout, self.message_timeout) < math.inf
        )
        stats.repeatable = self.unary and self.idempotent and self.retry is not None

    def misfits(self) -> list[tuple[str, bool]]:
        """Settings that were meant for this method and cannot apply, and whether each names it exactly."""
        needs = {
            "hedge": "idempotent=True" if self.unary and not self.idempotent else None,
            "resume": "a method that takes one request and streams its responses"
            if not self.resume
            else None,
            "affinity": "a metadata name, since the requests are a stream" if not self.affinity else None,
        }
        return [
            (
                f"Method.{field} for {pattern!r} does not apply to {self.name}: it needs {need}",
                "*" not in pattern,
            )
            for field, need in needs.items()
            if need and (pattern := _asking_for(field, self.settings.policy, self.name))
        ]


def _asking_for(field: str, policy: Policy, name: str) -> str | None:
    """The pattern that turns `field` on for this method, unless it is for a whole service."""
    for pattern, method in reversed(matching(policy.methods, name)):
        given = method.given()
        if field in given:
            return pattern if given[field] and pattern.rpartition("/")[2] != "*" else None
        if field == "hedge" and given.get("idempotent") is False:
            break
    return None
