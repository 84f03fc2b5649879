"""Works out what a failed attempt proves, and tells the pool what it shows about the connection."""

from grpc import ChannelConnectivity as State
from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._balancer.pool import Pool
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.plan import Failure
from grpc_steady._support import grpcio_internals, wire
from grpc_steady._support.status import Status

_FAILED_PICK_WITHIN = 0.5  # of seeing the redial fail: time to get round to the calls that waited for it
_TIME_TO_LEAVE = 0.1  # a thread may be held up between our pick and grpcio's


def diagnose(pool: Pool, nonce: str, attempt: Attempt, status: Status, now: float) -> Failure:
    """Needs the lock, and the attempt still counted, so that the connection is open."""
    code, connection = status.code, attempt.connection
    if code is StatusCode.UNAVAILABLE and status.trailer(wire.NOT_RUN_TRAILER) == nonce:
        pool.refused(connection, now, wire.stops_within(status.trailer(wire.STOPS_WITHIN_TRAILER)))
        return Failure(code, not_run=True)
    state = grpcio_internals.STATES[connection.channel.state(False)]
    pool.observe(connection, state, now)
    # The redial may have been for another call or, with health checks, for none.
    flowing_at = now if pool.checks_health else connection.newest_answered
    if flowing_at < attempt.started + _TIME_TO_LEAVE and _never_left(connection, status, now):
        connection.redial_failed_at = now  # calls that queued fail together, and each takes time
        return Failure(code, not_run=True)
    cut = code is StatusCode.UNAVAILABLE and grpcio_internals.is_transport_failure(status)
    if cut:
        pool.cut(connection, now)
    if grpcio_internals.is_too_many_pings(status):
        pool.blamed_for_pings(connection, now)
    lost = state is not State.READY and code is StatusCode.UNAVAILABLE and not status.trailing_metadata
    return Failure(code, broken=cut or lost or grpcio_internals.is_reset(status), pushback=_pushback(status))


def _never_left(connection: Connection, status: Status, now: float) -> bool:
    """Whether grpcio found the connection gone, redialled for this call, and failed.

    A server can relay the words, but that redial fails at the same moment only if it is stopping.
    """
    just_failed = 0 <= now - connection.redial_failed_at < _FAILED_PICK_WITHIN
    return just_failed and grpcio_internals.is_failed_pick(status, connection.address)


def _pushback(status: Status) -> float | None:
    value = status.trailer(wire.PUSHBACK_TRAILER)
    try:
        return None if value is None else int(value) / 1000
    except ValueError:
        return -1  # gRFC A6: unparsable means stop
