"""Everything that one server or proxy is started with. `flags` fills it in, and explains each field."""

from dataclasses import dataclass
from pathlib import Path

from grpc_slow.faults import Fault
from grpc_steady.server._notice import DEFAULT_GRACE, DEFAULT_NOTICE

SAME_PORT = "same"


class StartError(Exception):
    """The server cannot start, for the reason given in one line."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    listen: str = "127.0.0.1:50051"
    name: str | None = None
    announce: str | None = None
    admin: str | None = None
    run_log: Path | None = None

    faults: tuple[Fault, ...] = ()
    seed: int | None = None

    workers: int | None = None
    no_admission: bool = False
    finish_cancelled: bool = False

    max_calls: int = 50_000
    max_request_size: int | None = None
    max_concurrent_streams: int | None = None
    max_connection_age: float | None = None
    max_connection_age_grace: float | None = None
    max_connection_idle: float | None = None

    # These are gRPC's own defaults, so that a client meets what it would meet in an untouched server.
    keepalive_time: float = 7200
    keepalive_timeout: float = 20
    keepalive_min_time: float = 300
    keepalive_permit_without_calls: bool = False
    max_ping_strikes: int = 2

    drain_notice: float = DEFAULT_NOTICE
    drain_grace: float = DEFAULT_GRACE

    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None

    upstream: str | None = None
    upstream_tls: bool = False
    upstream_ca: Path | None = None
    upstream_cert: Path | None = None
    upstream_key: Path | None = None
    upstream_authority: str | None = None
