"""The calls that scenarios make."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from grpc_slow.v1 import slow_pb2

PATIENCE = 30.0
"""A deadline, or a wait, that is met however busy the machine is."""


@dataclass(frozen=True)
class Request:
    method: str
    delay: float = 0.0
    timeout: float | None = 1.0
    failure: slow_pb2.Failure | None = None
    id: str = ""
    stalls: bool = False

    @property
    def streams(self) -> bool:
        return self.method == "Download"

    @property
    def ends(self) -> bool:
        """Whether it is sure to end while a trial still waits."""
        return self.timeout is not None and not self.stalls

    def send(self, stub: object) -> Any:
        message = getattr(slow_pb2, f"{self.method}Request")(failure=self.failure, id=self.id)
        if self.delay:
            message.delay = timedelta(seconds=self.delay)
        if self.stalls:
            message.pace.stall_after = 0
        return getattr(stub, self.method)(message, timeout=self.timeout)


def read(delay: float = 0.0, timeout: float | None = 1.0, failure: slow_pb2.Failure | None = None) -> Request:
    """Safe to send twice."""
    return Request("Get", delay, timeout, failure)


def write(delay: float = 0.0, timeout: float | None = 1.0) -> Request:
    """Must not run twice. The trial gives each one an id, so that servers can say if it did."""
    return Request("Post", delay, timeout)


def stream(silent_for: float) -> Request:
    """A response stream that sends its replies after a silence."""
    return Request("Download", silent_for, silent_for + PATIENCE)


def idle_stream() -> Request:
    """A response stream that stays silent. It stalls, because a long delay would hold a server's worker."""
    return Request("Download", timeout=3600, stalls=True)
