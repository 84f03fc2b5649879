"""Everything that relies on more than grpcio's public API: private names, and the wording of errors.

tests/grpcio pins each item, so an upgrade that changes one fails there.
"""

import gc
import re
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from operator import attrgetter
from typing import Any

import grpc
from grpc import _channel
from grpc._cython import cygrpc  # type: ignore[import-untyped, unused-ignore]
from grpc.aio import _channel as _aio_channel

from grpc_steady._support.status import CANCELLED, Status

KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
STATES = {state.value[0]: state for state in grpc.ChannelConnectivity}
READY: int = grpc.ChannelConnectivity.READY.value[0]
_OK = grpc.StatusCode.OK

# Wording.

_FAILED_PICK = re.compile(
    r"(?:failed to connect to all addresses|connections to all backends failing); last error: "
)
_TRANSPORT_FAILURES = ("Stream removed", "Socket closed", "recvmsg:", "sendmsg:", "Cancelling all calls")


def is_failed_pick(status: Status, address: str) -> bool:
    """Whether it reads like grpcio finding no connection to `address`. A server can relay the same."""
    return (
        status.code is grpc.StatusCode.UNAVAILABLE
        and _FAILED_PICK.match(status.details) is not None
        and f"{address}: " in status.details.replace("%5B", "[").replace("%5D", "]")
        and not status.initial_metadata
        and not status.trailing_metadata
    )


def dial_error(status: Status) -> str:
    """The cause in a failed pick, without the preamble."""
    return re.sub(rf"^{_FAILED_PICK.pattern}(?:[A-Z_]+: )?(?:ipv[46]:\S+: )?", "", status.details)


def is_not_serving(status: Status) -> bool:
    return status.details.endswith(": backend unhealthy")


def is_transport_failure(status: Status) -> bool:
    return status.details.startswith(_TRANSPORT_FAILURES) and not status.trailing_metadata


def is_reset(status: Status) -> bool:
    """Whether the stream was ended without a status, as by a proxy or by a server that is stopping."""
    if status.trailing_metadata:
        return False
    if status.code is grpc.StatusCode.CANCELLED:
        return (
            status.details.startswith(("CANCELLED", *_TRANSPORT_FAILURES)) or "RST_STREAM" in status.details
        )
    return status.code is grpc.StatusCode.INTERNAL and "RST_STREAM" in status.details


def is_too_many_pings(status: Status) -> bool:
    return "too many pings" in status.details.lower().replace("_", " ")


# Channels. Tracing libraries patch grpc.insecure_channel and its siblings. They should see each call once,
# so inner channels are made from the classes, and what a patch adds is moved to the outer channel.


class _UninterruptibleCondition(threading.Condition):
    """Enters and exits in C. Ctrl-C in the Python methods would lock our timer thread out of a channel."""

    __enter__ = property(attrgetter("_lock.__enter__"))  # type: ignore[assignment, unused-ignore]
    __exit__ = property(attrgetter("_lock.__exit__"))  # type: ignore[assignment, unused-ignore]


def sync_channel(target: str, options: Sequence[tuple[str, Any]], credentials: Any, compression: Any) -> Any:
    channel = _channel.Channel(target, options, credentials and credentials._credentials, compression)
    # Such streams end only while they are read, and leak when they are cancelled.
    channel._single_threaded_unary_stream = False
    for state in gc.get_referents(channel._channel):
        if type(state).__name__ == "_ChannelState":
            for guard in gc.get_referents(state):
                if type(guard) is threading.Condition:
                    guard.__class__ = _UninterruptibleCondition
    return channel


def aio_channel(target: str, options: Sequence[tuple[str, Any]], credentials: Any, compression: Any) -> Any:
    return _aio_channel.Channel(target, options, credentials and credentials._credentials, compression, None)


def state_reader(channel: Any) -> Callable[[bool], int]:
    """Read a channel's state on demand. The public way costs a sync channel a thread, and close() 0.2 s."""
    return channel._channel.check_connectivity_state  # type: ignore[no-any-return]


def aio_is_running() -> bool:
    """Whether grpc.aio's one poller thread is there. It is while any of its channels or servers is."""
    return any(thread.name.endswith("(_poll_wrapper)") for thread in threading.enumerate())


def is_patched(factory: Callable[..., Any]) -> bool:
    # Wrappers copy the name and the module, and wrapt's even pass for functions.
    return hasattr(factory, "__wrapped__") or getattr(factory, "__module__", None) not in (
        "grpc",
        "grpc.aio._channel",
    )


def graft(patched: Any, factories: Any) -> Any:
    """Make the wrappers around an unused plain channel call `factories` in its place."""
    plain = patched
    while type(plain) is not _channel.Channel:
        inner = getattr(plain, "__wrapped__", None) or getattr(plain, "_channel", None)
        if inner is None:
            patched.close()
            return factories
        plain = inner
    plain.close()
    for kind in KINDS:
        setattr(plain, kind, getattr(factories, kind))
    return patched


def interceptors_of(aio_channel: Any, kind: str) -> list[Any]:
    return getattr(aio_channel, f"_{kind}_interceptors")  # type: ignore[no-any-return]


# Calls.


def sync_error(status: Status) -> Any:
    """The error that a blocking grpcio call raises. It is also a finished call and a finished future."""
    initial, trailing = tuple(status.initial_metadata), tuple(status.trailing_metadata)
    state = _channel._RPCState((), initial, trailing, status.code, status.details)
    state.debug_error_string = status.debug
    return _channel._InactiveRpcError(state)  # type: ignore[abstract]


def sync_status(call: Any) -> Status:
    """The status of a call that is done.

    The public accessors can wait for ever in a done callback, which may run before the headers' event.
    """
    state = call._state
    initial, trailing = tuple(state.initial_metadata or ()), state.trailing_metadata or ()
    return Status(state.code, call.details(), initial, trailing, state.debug_error_string or "")


def sync_failure(call: Any) -> Status | None:
    return None if call._state.code is _OK else sync_status(call)


def aio_status(call: Any) -> Status:
    """The status of a call that is done."""
    return Status(
        finished(call.code()),
        finished(call.details()) or "",
        finished(call.initial_metadata()),
        finished(call.trailing_metadata()),
        finished(call.debug_error_string()),
    )


def aio_error(status: Status) -> grpc.aio.AioRpcError:
    initial, trailing = (
        grpc.aio.Metadata(*each) for each in (status.initial_metadata, status.trailing_metadata)
    )
    return grpc.aio.AioRpcError(status.code, initial, trailing, status.details, status.debug)


def aio_failure(call: Any) -> Status | None:
    """The public accessor is a coroutine."""
    return None if call._cython_call.is_ok() else aio_status(call)


def aio_was_cancelled_here(call: Any) -> bool:
    """The public accessor is also true if the server said CANCELLED."""
    return call._cython_call.is_locally_cancelled()  # type: ignore[no-any-return]


def cancel_without_leak(aio_call: Any) -> None:
    """The public cancel() also cancels grpcio's task, which then never frees the request and its metadata."""
    if not aio_call.done():
        aio_call._cython_call.cancel(CANCELLED.details)


class Interrupter:
    """Lets another thread cancel the one blocking call that will be made with `multicallable`."""

    __slots__ = ("_cancelled", "_channel", "call")

    def __init__(self, multicallable: Any) -> None:
        self._channel, multicallable._channel = multicallable._channel, self
        self.call: Any = None
        self._cancelled = False

    def segregated_call(self, *arguments: Any) -> Any:
        self.call = call = self._channel.segregated_call(*arguments)
        if self._cancelled:
            self.cancel()
        return call

    def cancel(self) -> None:
        self._cancelled = True
        if self.call is not None:
            self.call.cancel(cygrpc.StatusCode.cancelled, CANCELLED.details)


def finished[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run an aio method that has nothing to wait for: an accessor of a call that is done, or close()."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    coroutine.close()
    raise RuntimeError("a grpc.aio method waited where it had nothing to wait for")


async def send(aio_call: Any, message: bytes | None) -> bool:
    """Send a message, or with None half-close, and say whether that worked.

    The public write() replaces the status of a call that the server has just ended with INTERNAL.
    """
    try:
        if message is None:
            await aio_call._cython_call.send_receive_close()
        else:
            await aio_call._cython_call.send_serialized_message(message)
    except cygrpc.InternalError:
        return False
    return True


def receive(aio_call: Any) -> Awaitable[Any]:
    """The next message's bytes, or EOF.

    The public read() raises CancelledError if we cancel the call, and a task would take that for its own.
    """
    return aio_call._cython_call.receive_serialized_message()  # type: ignore[no-any-return]
