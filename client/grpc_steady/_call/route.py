"""One method of one channel: its settings in the form that calls need, and what was learnt about it."""

import logging
import math
from typing import Any, Literal

from grpc_steady._balancer.latency import MethodLatency
from grpc_steady._policy.checks import seconds_or_never
from grpc_steady._policy.method import Hedge, Retry, matching
from grpc_steady._policy.policy import Policy

Kind = Literal["unary_unary", "unary_stream", "stream_unary", "stream_stream"]

_logger = logging.getLogger("grpc_steady")


class Route:
    def __init__(self, policy: Policy, path: str, kind: Kind) -> None:
        self.path, self.kind = path, kind
        self.name = path.removeprefix("/")
        self.unary = kind == "unary_unary"
        self.streams_requests = kind.startswith("stream")
        self.streams_responses = kind.endswith("stream")
        self.latency = MethodLatency()
        self.succeeded_at = -math.inf

        method: dict[str, Any] = policy.for_method(path, streaming=not self.unary).given()
        self.idempotent: bool = method["idempotent"]
        self.retry: Retry | None = method["retry"]
        self.hedge: Hedge | None = method["hedge"]
        self.resume = method["resume"] if kind == "unary_stream" else None
        self.wait_for_ready: bool | None = method["wait_for_ready"]
        self.default_timeout = seconds_or_never(method["default_timeout"])
        self.max_timeout = seconds_or_never(method["max_timeout"])
        self.attempt_timeout = seconds_or_never(method["attempt_timeout"])
        self.message_timeout = seconds_or_never(method["message_timeout"] if self.streams_responses else None)

        self.can_test_backends = self.unary and self.idempotent and self.retry is not None
        self.needs_plan = self.hedge is not None or self.attempt_timeout < math.inf
        self.times_silence = (
            self.streams_responses and min(self.attempt_timeout, self.message_timeout) < math.inf
        )
        if self.unary and not self.idempotent:
            self._refuse_hedging(policy)

    def _refuse_hedging(self, policy: Policy) -> None:
        asked = [match for match in matching(policy.methods, self.name) if "hedge" in match[1].given()]
        if not asked or asked[-1][1].hedge is None:
            return
        pattern = asked[-1][0]
        problem = f"Method.hedge for {pattern!r} needs idempotent=True, and {self.name} is not idempotent"
        if "*" not in pattern:
            raise ValueError(problem)
        # A hedge for a whole service is meant for its reads.
        if pattern.rpartition("/")[2] != "*":
            _logger.warning("%s, so it is not hedged", problem)

    def time_limit(self, timeout: float | None, enclosing: float | None) -> tuple[float, bool]:
        """The seconds that a call has, and whether `default_timeout` set them."""
        if enclosing is not None and (timeout is None or enclosing < timeout):
            timeout = enclosing
        limit = self.default_timeout if timeout is None else timeout
        return (limit, timeout is None) if limit < self.max_timeout else (self.max_timeout, False)
