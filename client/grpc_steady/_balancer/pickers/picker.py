"""What a picker is. Its methods run under the channel's lock, and never block."""

from collections.abc import Sequence
from typing import Protocol

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._balancer.method import MethodStats

UNANSWERED = (StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED)


class Picker(Protocol):
    def update(self, connections: Sequence[Connection]) -> None:
        """These may take calls now. `pick` is not asked while there are none."""

    def pick(
        self, method: MethodStats, now: float, tried: Sequence[Connection], key: bytes | None
    ) -> Connection | None:
        """Prefer one that the call has not `tried`. None makes the call wait for a dial."""

    def done(
        self, connection: Connection, method: MethodStats, code: StatusCode, started: float, now: float
    ) -> None:
        """An attempt has ended."""
