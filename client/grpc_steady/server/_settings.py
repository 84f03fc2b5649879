"""grpcio server options by their usual names, checked, with the defaults that surprise people put right."""

from grpc_steady._policy import checks
from grpc_steady._policy.checks import Duration

_INT_MAX = 2**31 - 1  # As milliseconds, grpcio reads this as "never".


def options(
    *,
    max_connection_age: Duration | None = None,
    max_connection_age_grace: Duration | None = None,
    max_connection_idle: Duration | None = None,
    max_concurrent_streams: int | None = None,
    keepalive_time: Duration | None = 7200,
    keepalive_timeout: Duration = 20,
    keepalive_min_time: Duration = 10,
    keepalive_permit_without_calls: bool = True,
    max_ping_strikes: int | None = 2,
    max_pending_calls: int = 50_000,
    reuse_port: bool = False,
) -> list[tuple[str, int]]:
    """Return the `options` for `grpc.server` or `grpc.aio.server`. `None` turns a limit off.

    The server pings a quiet client every `keepalive_time`, and lets clients ping every `keepalive_min_time`.
    `max_pending_calls` bounds the calls that have arrived and that Python has not yet picked up.
    """
    ping_timeout = _milliseconds("keepalive_timeout", keepalive_timeout)
    pending = _count("max_pending_calls", max_pending_calls, off=_INT_MAX)
    return [
        ("grpc.max_connection_age_ms", _milliseconds("max_connection_age", max_connection_age)),
        (
            "grpc.max_connection_age_grace_ms",
            _milliseconds("max_connection_age_grace", max_connection_age_grace, least=0),
        ),
        ("grpc.max_connection_idle_ms", _milliseconds("max_connection_idle", max_connection_idle)),
        *_stream_limit(max_concurrent_streams),
        ("grpc.keepalive_time_ms", _milliseconds("keepalive_time", keepalive_time)),
        ("grpc.keepalive_timeout_ms", ping_timeout),
        # Despite the name of the option above, this is the one that times a ping out.
        ("grpc.http2.ping_timeout_ms", ping_timeout),
        (
            "grpc.http2.min_ping_interval_without_data_ms",
            _milliseconds("keepalive_min_time", keepalive_min_time, least=0),
        ),
        ("grpc.keepalive_permit_without_calls", int(keepalive_permit_without_calls)),
        ("grpc.http2.max_ping_strikes", _count("max_ping_strikes", max_ping_strikes, off=0)),
        # By default grpcio starts to cancel calls when 1,000 are pending, or when one has been for 30 s.
        ("grpc.server.max_pending_requests", pending),
        ("grpc.server.max_pending_requests_hard_limit", pending),
        ("grpc.server_max_unrequested_time_in_server", 3600),
        # By default a second server takes the same port without a word, and gets half of the connections.
        ("grpc.so_reuseport", int(reuse_port)),
    ]


def _milliseconds(field: str, duration: Duration | None, *, least: float = 0.001) -> int:
    """Return an int, because grpcio silently ignores a float."""
    if duration is None:
        return _INT_MAX
    seconds = checks.duration(field, duration, least=least)
    return round(checks.number(f"{field} (seconds)", seconds, most=_INT_MAX // 1000) * 1000)


def _stream_limit(limit: int | None) -> list[tuple[str, int]]:
    if limit is None:
        return []
    return [
        ("grpc.max_concurrent_streams", _count("max_concurrent_streams", limit, off=_INT_MAX)),
        # It counts closed streams that are not yet freed, and so refuses clients that keep to the limit.
        ("grpc.http.overload_protection", 0),
    ]


def _count(field: str, count: int | None, *, off: int) -> int:
    return off if count is None else checks.count(field, count, most=_INT_MAX)
