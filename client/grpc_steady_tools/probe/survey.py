"""Runs a probe: looks the name up, examines each address, and then watches those that answered."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from grpc_steady._explain import Cause
from grpc_steady._resolver.uri import Target
from grpc_steady._support.durations import format_duration
from grpc_steady_tools.probe.access import Access
from grpc_steady_tools.probe.certificates import read_certificate
from grpc_steady_tools.probe.dial import connect
from grpc_steady_tools.probe.endpoint import UNIX, Endpoint
from grpc_steady_tools.probe.findings import Backend, Findings, ProbeError, Status
from grpc_steady_tools.probe.http2 import Ending
from grpc_steady_tools.probe.names import find_addresses
from grpc_steady_tools.probe.pings import find_ping_tolerance
from grpc_steady_tools.probe.services import (
    Name,
    check_health,
    check_health_watch,
    check_reflection,
    silent_call_for,
)
from grpc_steady_tools.probe.watch import Watch

MAX_ADDRESSES = 32
_MAX_HELD_ADDRESSES = 8  # each takes up to 20 connections, and macOS allows a process 256 files
_PROGRESS_LINES = 10


@dataclass(kw_only=True)
class Survey:
    """`findings` grows as `run` goes, so a survey that is cancelled keeps what it has seen."""

    target: Target
    access: Access
    timeout: float
    health_service: str | None = None
    expected_names: Sequence[Name] | None = None
    watch_for: float | None = None
    ping_for: float | None = None
    tell: Callable[[str], None] = lambda progress: None
    findings: Findings = field(init=False)

    def __post_init__(self) -> None:
        self.findings = Findings(target=self.target.text)

    async def run(self) -> None:
        findings = self.findings
        try:
            addresses, findings.dns_ttl = await find_addresses(self.target, self.timeout)
        except ProbeError as error:
            findings.problem = error.problem
            return
        findings.unprobed_addresses = len(addresses[MAX_ADDRESSES:])
        findings.backends = await asyncio.gather(*map(self._examine, addresses[:MAX_ADDRESSES]))
        counted = self._in_working_families(findings.backends)
        findings.status = _overall_status(counted)
        findings.problem = next((backend.problem for backend in counted if backend.problem), None)
        if findings.reached and (self.watch_for or self.ping_for):
            await self._hold(findings.reached[:_MAX_HELD_ADDRESSES])

    def _endpoint(self, address: str) -> Endpoint:
        by_default = "localhost" if address.startswith(UNIX) else address
        authority = self.access.authority or self.target.server_name or by_default
        return Endpoint(address, authority, self.access, self.timeout)

    def _in_working_families(self, backends: list[Backend]) -> list[Backend]:
        """A name may list IPv6 addresses that this machine cannot reach, as `localhost` often does."""
        working = {self._endpoint(backend.address).family for backend in self.findings.reached}
        return [one for one in backends if not working or self._endpoint(one.address).family in working]

    async def _examine(self, address: str) -> Backend:
        backend, endpoint = Backend(address=address), self._endpoint(address)
        try:
            async with connect(endpoint) as connection:
                backend.connect_time = connection.connect_time
                backend.handshake_time = connection.handshake_time
                if tls := connection.tls:
                    backend.tls_version = tls.version()
                    backend.certificate = read_certificate(tls.getpeercert(binary_form=True) or b"")
                # A server may follow its first settings with more, and they come before the ping's answer.
                if not await connection.ping():
                    _raise_if_unsound(connection.ended.result())
                backend.max_concurrent_streams = connection.stream_limit
        except ProbeError as error:
            backend.problem = error.problem
            return backend
        async with endpoint.channel() as channel:
            await check_health(channel, endpoint, self.health_service, backend)
            if backend.status != "unreachable":
                await asyncio.gather(
                    check_health_watch(channel, endpoint, self.health_service, backend),
                    check_reflection(channel, endpoint, self.expected_names, backend),
                )
        return backend

    async def _hold(self, backends: list[Backend]) -> None:
        progress = asyncio.create_task(self._tell_progress(max(self.watch_for or 0, self.ping_for or 0)))
        try:
            await asyncio.gather(*map(self._watch, backends), *map(self._ping, backends))
        finally:
            progress.cancel()

    async def _watch(self, backend: Backend) -> None:
        if self.watch_for:
            started = time.monotonic()
            watch = Watch(self._endpoint(backend.address), self.watch_for, self._teller(backend))
            try:
                await watch.run()
            finally:
                backend.limits = watch.limits()
                backend.watched = min(self.watch_for, time.monotonic() - started)

    async def _ping(self, backend: Backend) -> None:
        if self.ping_for:
            endpoint, call = self._endpoint(backend.address), silent_call_for(backend)
            backend.pings = await find_ping_tolerance(endpoint, self.ping_for, call, self._teller(backend))

    def _teller(self, backend: Backend) -> Callable[[str], None]:
        return lambda progress: self.tell(f"{backend.address}: {progress}")

    async def _tell_progress(self, seconds: float) -> None:
        step = min(max(seconds / _PROGRESS_LINES, 1), 60)
        for number in range(math.ceil(seconds / step)):
            self.tell(f"watching: {format_duration(number * step)} of at most {format_duration(seconds)}")
            await asyncio.sleep(step)


def _raise_if_unsound(ending: Ending) -> None:
    """After a GOAWAY at once, grpcio would redial without pause, and grow until it aborts the process."""
    causes = {"broken": Cause.NOT_GRPC, "silent": Cause.PING_TIMED_OUT, "goaway": Cause.RESET}
    if cause := causes.get(ending.how):
        raise ProbeError(cause, f"the server sent its HTTP/2 settings, and to a ping: {ending}")


def _overall_status(backends: list[Backend]) -> Status:
    statuses = {backend.status for backend in backends}
    return statuses.pop() if len(statuses) == 1 else "unhealthy"
