"""Works out what a failed attempt proves, and tells the pool what it shows about the connection."""

from typing import TYPE_CHECKING

from grpc import ChannelConnectivity, StatusCode

from grpc_steady._call.attempt import Attempt
from grpc_steady._call.plan import Failure
from grpc_steady._support import grpcio_internals, wire
from grpc_steady._support.status import Status

if TYPE_CHECKING:
    from grpc_steady._channel.core import Core

_FAILED_PICK_WITHIN = 0.1


def diagnose(core: Core, attempt: Attempt, status: Status, now: float) -> Failure:
    """Needs the lock, and the attempt still counted, so that the link is open."""
    pool, connection, code = core.balancer.pool, attempt.connection, status.code
    if code is StatusCode.UNAVAILABLE and status.trailer(wire.NOT_RUN_TRAILER) == core.dialer.nonce:
        pool.refused(connection, now)
        return Failure(code, not_run=True)
    state = connection.link.state(False)
    left_ready = state != grpcio_internals.READY
    pool.observe(connection, grpcio_internals.STATES[state], now)
    if _never_left(attempt, status, grpcio_internals.STATES[state], now):
        connection.lost_at = now  # calls that queued fail together, and it takes time to get to each
        return Failure(code, not_run=True)
    cut = code is StatusCode.UNAVAILABLE and grpcio_internals.is_transport_failure(status)
    if cut:
        pool.cut(connection, now)
    if grpcio_internals.is_too_many_pings(status):
        pool.pings_blamed(connection, now, lost=left_ready or cut)
    return Failure(
        code,
        connection_lost=cut or (left_ready and not status.trailing_metadata),
        had_headers=bool(status.initial_metadata),
        pushback=_pushback(status),
    )


def _never_left(attempt: Attempt, status: Status, state: ChannelConnectivity, now: float) -> bool:
    """Whether grpcio found the connection gone, redialled for this call, and failed.

    A server can relay the words. It cannot make our own link fail a dial, right after the attempt
    began or we saw the connection go.
    """
    return (
        state is ChannelConnectivity.TRANSIENT_FAILURE
        and now - max(attempt.started, attempt.connection.lost_at) < _FAILED_PICK_WITHIN
        and grpcio_internals.is_failed_pick(status, attempt.connection.address)
    )


def _pushback(status: Status) -> float | None:
    value = status.trailer(wire.PUSHBACK_TRAILER)
    try:
        return None if value is None else int(value) / 1000
    except ValueError:
        return -1  # gRFC A6: unparsable means stop
