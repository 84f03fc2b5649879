"""What `Admission` needs of a sync grpcio server beyond its public API. tests/server pins each item.

grpcio shows a call's deadline and its cancellation only to a handler, which holds a thread. So that a call
can wait without one, they are read from the job that grpcio submits to the handler's thread pool.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import grpc
from grpc import _server  # type: ignore[attr-defined, unused-ignore]

_SIGNATURES = {
    "_unary_response_in_pool": ["rpc_event", "state"],
    "_stream_response_in_pool": ["rpc_event", "state"],
    "_Context": ["rpc_event", "state", "request_deserializer"],
    "_status": ["rpc_event", "state", "serialized_response"],
    "_select_thread_pool_for_behavior": ["behavior"],
}


def check() -> None:
    for name, expected in _SIGNATURES.items():
        found = getattr(_server, name, None)
        if found is None or list(inspect.signature(found).parameters)[: len(expected)] != expected:
            raise RuntimeError(
                f"Admission does not work with grpcio {grpc.__version__}, in which grpc._server.{name} "
                "has changed. Upgrade grpc-steady, or install an older grpcio."
            )


class PendingCall:
    """A call whose job has not started. `job` is what followed the function in `submit`."""

    def __init__(self, job: Sequence[Any]) -> None:
        _, self._event, self._state, *_ = job
        self.context: grpc.ServicerContext = _server._Context(self._event, self._state, None)

    def end(self, code: grpc.StatusCode, details: str, trailers: tuple[tuple[str, str], ...]) -> None:
        """Send its status in place of running the job. This does not block, or read the request."""
        self.context.set_code(code)
        self.context.set_details(details)
        self.context.set_trailing_metadata(trailers)
        _server._status(self._event, self._state, None)
