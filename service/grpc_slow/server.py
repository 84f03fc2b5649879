"""Puts one server together from its settings, starts it and stops it."""

import socket
from contextlib import AsyncExitStack

import grpc
from grpc_health.v1 import health, health_pb2

import grpc_steady.server
from grpc_slow import addresses
from grpc_slow.faults import Faults
from grpc_slow.limits import BadInput, within
from grpc_slow.proxy.server import Proxy
from grpc_slow.serving import admin, ports, slow, standard, tls
from grpc_slow.serving.calls import Gate
from grpc_slow.serving.endless import EndlessCalls
from grpc_slow.serving.records import Runs
from grpc_slow.settings import SAME_PORT, Settings, StartError
from grpc_slow.v1 import slow_pb2_grpc

_DEFAULT_REQUEST_SIZE = 4 * 2**20


class SlowServer:
    """Once started, `address` and `admin_address` have their real ports."""

    address: str
    admin_address: str | None = None
    _proxy: Proxy | None = None

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._health = health.aio.HealthServicer()
        self._endless = EndlessCalls()
        self._resources = AsyncExitStack()
        self._announced = AsyncExitStack()

    async def start(self) -> None:
        try:
            await self._start()
        except (ValueError, StartError) as error:
            await self.stop()
            raise StartError(str(error)) from None

    async def drain(self) -> None:
        """Stop serving without losing a call. `stop` must still follow."""
        await self._announced.aclose()
        if self._proxy:
            await self._proxy.drain()
            return
        await self._drain.give_notice()
        self._endless.end()
        await self._drain.stop(self._server)

    async def stop(self) -> None:
        """Cancel whatever is still open, and release everything."""
        await self._resources.aclose()

    def describe(self) -> str:
        settings = self._settings
        security = "mutual TLS" if settings.tls_client_ca else "TLS" if settings.tls_cert else "plain text"
        parts = [f"listening on {self.address} ({security})"]
        if settings.upstream:
            parts.append(f"forwarding to {settings.upstream}")
        if settings.announce:
            parts.append(f"announced as mdns:///{settings.announce}")
        if self.admin_address:
            parts.append(f"admin on {self.admin_address}")
        if settings.faults:
            parts.append(f"faults: {len(settings.faults)}")
        return ", ".join(parts)

    async def _start(self) -> None:
        settings = self._settings
        faults = Faults(settings.faults, settings.seed)
        self._check(faults)
        gate = Gate(faults, settings.max_calls, settings.workers, settings.finish_cancelled)
        if settings.upstream:
            await self._start_proxy(settings.upstream, gate)
        else:
            await self._start_server(gate)
        if settings.admin and settings.admin != SAME_PORT:
            await self._start_admin_server(settings.admin, gate)
        if settings.announce is not None:
            await self._announce(settings.announce)

    async def _announce(self, name: str) -> None:
        await self._resources.enter_async_context(self._announced)
        try:
            await self._announced.enter_async_context(grpc_steady.server.Announcement(name, self.address))
        except (ImportError, OSError, ValueError) as error:
            raise StartError(f"--announce: {error}") from None

    async def _start_server(self, gate: Gate) -> None:
        settings = self._settings
        credentials = tls.server_credentials(settings)
        self._drain = grpc_steady.server.aio.Drain(
            self._health, notice=settings.drain_notice, grace=settings.drain_grace
        )
        self._server = grpc.aio.server(
            interceptors=[self._drain, *self._admission()], options=self._options()
        )
        runs = Runs(settings.run_log)
        self._resources.callback(runs.close)

        # Nothing may fail between here and the start: grpcio frees the port of a started server only.
        self.address = ports.listen(self._server, settings.listen, credentials)
        if settings.admin == SAME_PORT:
            slow_pb2_grpc.add_AdminServicer_to_server(admin.Admin(gate, self._check), self._server)
            self.admin_address = self.address
        await self._add_services(gate, runs)
        await self._run(self._server)

    def _admission(self) -> list[grpc_steady.server.aio.Admission]:
        settings = self._settings
        if settings.workers is None or settings.no_admission:
            return []
        exempt = {f"{admin.SERVICE}/*": False, f"{slow.SERVICE}/Runs": False}
        waiting = max(settings.max_calls - settings.workers, 0)
        return [grpc_steady.server.aio.Admission(settings.workers, methods=exempt, max_waiting=waiting)]

    async def _add_services(self, gate: Gate, runs: Runs) -> None:
        self._server.add_generic_rpc_handlers([slow.Slow(self._name(), gate, runs).handlers()])
        standard.add_health(self._server, self._health, self._endless)
        await self._health.set(slow.SERVICE, health_pb2.HealthCheckResponse.SERVING)
        admins = [admin.SERVICE] if self.admin_address else []
        standard.add_reflection(self._server, [slow.SERVICE, standard.HEALTH, *admins])

    async def _start_proxy(self, target: str, gate: Gate) -> None:
        if ports.is_same(self._settings.listen, target):
            raise StartError(f"--upstream {target} is this proxy's own address")
        self._options()  # refuses the limits that a server would refuse
        own_admin = admin.Admin(gate, self._check) if self._settings.admin == SAME_PORT else None
        self._proxy = Proxy(target, self._settings, gate, own_admin)
        self._resources.push_async_callback(self._proxy.stop)
        self.address = await self._proxy.start()
        if own_admin:
            self.admin_address = self.address

    async def _start_admin_server(self, address: str, gate: Gate) -> None:
        server = grpc.aio.server(options=grpc_steady.server.options())
        self.admin_address = ports.listen(server, address, None)
        slow_pb2_grpc.add_AdminServicer_to_server(admin.Admin(gate, self._check), server)
        standard.add_reflection(server, [admin.SERVICE])
        await self._run(server)

    async def _run(self, server: grpc.aio.Server) -> None:
        await server.start()
        self._resources.push_async_callback(server.stop, None)

    def _check(self, faults: Faults) -> None:
        for fault in faults.all:
            if self._settings.upstream:
                if fault.size:
                    raise BadInput("size is not for a proxy, which passes messages on unchanged")
            elif fault.needs_proxy:
                raise BadInput("reset and goaway are for a proxy: put one in front, with --upstream")
            elif not any(fault.matches(f"{slow.SERVICE}/{method}") for method in slow.METHODS):
                raise BadInput(
                    f"method {fault.method!r} matches none of {slow.SERVICE}/{'|'.join(slow.METHODS)}"
                )

    def _name(self) -> str:
        if self._settings.name or self.address.startswith("unix:"):
            return self._settings.name or self.address
        return f"{socket.gethostname()}:{addresses.split(self.address)[1]}"

    def _options(self) -> list[tuple[str, int]]:
        settings = self._settings
        request_size = settings.max_request_size
        if request_size is None:
            request_size = _DEFAULT_REQUEST_SIZE
        within("--max-request-size", request_size, 2**31 - 1, " bytes")
        return [
            ("grpc.max_receive_message_length", request_size),
            *grpc_steady.server.options(
                max_connection_age=settings.max_connection_age,
                max_connection_age_grace=settings.max_connection_age_grace,
                max_connection_idle=settings.max_connection_idle,
                max_concurrent_streams=settings.max_concurrent_streams,
                keepalive_time=settings.keepalive_time,
                keepalive_timeout=settings.keepalive_timeout,
                keepalive_min_time=settings.keepalive_min_time,
                keepalive_permit_without_calls=settings.keepalive_permit_without_calls,
                max_ping_strikes=settings.max_ping_strikes or None,
                # Well above --max-calls, so that a burst past it is answered, not cancelled by grpcio.
                max_pending_calls=settings.max_calls + 100_000,
            ),
        ]
