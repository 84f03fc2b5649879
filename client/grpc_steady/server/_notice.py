"""The rules of a drain, without I/O. The sync and the aio `Drain` carry them out.

grpcio's `stop(grace)` ends with CANCELLED the calls that are on their way in, and a client cannot tell those
from calls that ran. So a server gives notice before it stops:

1. A caller with a nonce in its user agent is a grpc-steady channel. Each new call of such a caller is refused
   with a trailer that says "not run", and the channel sends it elsewhere and leaves the connection. It is
   also told when the server will have stopped, so that it sends no trial call into that moment.
2. Any other caller would take a refusal for a failure, so it is served to the end.
3. The notice lasts its set time, and then until refusals have died down, but for no more than `MAX_OVERTIME`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import monotonic

import grpc

from grpc_steady._support import wire

DEFAULT_NOTICE = 1.0
DEFAULT_GRACE = 25.0  # With the notice, this fits into the 30 s that Kubernetes allows by default.
QUIET = 0.2
MAX_OVERTIME = 2.0

REFUSAL_CODE = grpc.StatusCode.UNAVAILABLE
REFUSAL_DETAILS = "the server is shutting down, and did not run this call"
Trailers = tuple[tuple[str, str], ...]


@dataclass
class Notice:
    length: float
    clock: Callable[[], float] = monotonic
    given_at: float | None = None
    last_refusal: float = float("-inf")

    def give(self) -> None:
        if self.given_at is None:
            self.given_at = self.clock()

    def refusal(self, call: grpc.HandlerCallDetails) -> Trailers | None:
        """Return the trailers to refuse this call with, or None to serve it."""
        if self.given_at is None:
            return None
        nonce = wire.nonce_in(str(dict(call.invocation_metadata).get("user-agent", "")))
        if nonce is None:
            return None
        # A channel with heartbeats keeps asking whether the address is back. Those calls may be cut.
        if call.method != wire.HEARTBEAT_METHOD:
            self.last_refusal = self.clock()
        latest_stop = self.given_at + self.length + MAX_OVERTIME
        return (wire.NOT_RUN_TRAILER, nonce), wire.stops_within_trailer(latest_stop - self.clock())

    def waits(self) -> Iterator[float]:
        """Yield the seconds to sleep, again and again, until the server may stop."""
        while self.given_at is not None:
            end = self.given_at + self.length
            left = min(max(end, self.last_refusal + QUIET), end + MAX_OVERTIME) - self.clock()
            if left <= 0:
                return
            yield left
