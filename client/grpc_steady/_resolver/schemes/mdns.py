"""`mdns:///orders`: the servers that announce `_orders._tcp.local.` by multicast (RFC 6762 and 6763)."""

import asyncio
import contextlib
from ipaddress import ip_address

from grpc_steady._resolver.address import join_host_port
from grpc_steady._resolver.endpoint import MAX_ADDRESSES, Endpoint
from grpc_steady._resolver.resolver import Resolution, shared
from grpc_steady._resolver.uri import Target, Uri
from grpc_steady._resolver.watching import Run, Watching
from grpc_steady._support.multicast import local_interfaces, service_type

# isort: split
# After the import above, which says what to install.
from zeroconf import BadTypeInNameException, ServiceStateChange, Zeroconf
from zeroconf.asyncio import AsyncServiceBrowser, AsyncServiceInfo, AsyncZeroconf

# Anyone on the network can announce, so what is kept must have a bound.
MAX_SERVERS = 1000
# The question has been sent twice by then.
_SILENCE = 2.5
# How long a server gets to give its address, if that did not come with its name.
_DETAILS_WITHIN_MS = 3000
# A device may come up before its network does.
_CHECK_INTERFACES_EVERY = 2.5


def parse(uri: Uri) -> Target:
    name = uri.name("name")
    kind = service_type(name)
    return Target(
        text=uri.text,
        resolver=lambda: shared((uri.scheme, kind), lambda: Watching(lambda: lambda run: _watch(kind, run))),
        authority=name,
        is_local=True,
    )


def _watch(kind: str, run: Run) -> None:
    asyncio.run(_Browser(kind, run).browse())


class _Browser:
    def __init__(self, kind: str, run: Run) -> None:
        self._kind, self._run = kind, run
        self._interfaces = local_interfaces()
        self._servers: dict[str, Endpoint] = {}
        self._is_full = False
        self._asking: dict[str, asyncio.Task[None]] = {}

    async def browse(self) -> None:
        """Return when the run is over, or the machine's addresses have changed."""
        loop, over = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has ended by itself
                loop.call_soon_threadsafe(over.set)

        self._run.on_stop(wake)
        async with (
            AsyncZeroconf() as network,
            AsyncServiceBrowser(network.zeroconf, self._kind, [self._changed]),
        ):
            silence = loop.call_later(_SILENCE, self._report_silence)
            while not over.is_set() and local_interfaces() == self._interfaces:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(over.wait(), _CHECK_INTERFACES_EVERY)
            silence.cancel()

    def _changed(
        self, zeroconf: Zeroconf, service_type: str, name: str, state_change: ServiceStateChange
    ) -> None:
        if asking := self._asking.pop(name.lower(), None):
            asking.cancel()
        if state_change is ServiceStateChange.Removed:
            if self._servers.pop(name.lower(), None):
                self._is_full = False
                self._report()
        elif name.lower() in self._servers or len(self._servers) + len(self._asking) < MAX_SERVERS:
            self._asking[name.lower()] = asyncio.create_task(self._ask(zeroconf, name))
        else:
            self._is_full = True
            self._report()

    async def _ask(self, network: Zeroconf, name: str) -> None:
        endpoint = None
        with contextlib.suppress(BadTypeInNameException):
            info = AsyncServiceInfo(self._kind, name)
            if await info.async_request(network, _DETAILS_WITHIN_MS) and info.port:
                endpoint = self._endpoint(info.parsed_scoped_addresses(), info.port)
        del self._asking[name.lower()]
        if endpoint is not None and endpoint != self._servers.get(name.lower()):
            self._servers[name.lower()] = endpoint
            self._report()

    def _endpoint(self, hosts: list[str], port: int) -> Endpoint:
        """A server gives its addresses on all its networks. Those on one of ours come first."""

        def distance(host: str) -> tuple[bool, bool, str]:
            address = ip_address(host)
            # Every machine with Docker has 172.17.0.1, so an address of our own may not mean the server.
            is_ours = any(address == interface.ip for interface in self._interfaces)
            return is_ours, not any(address in interface.network for interface in self._interfaces), host

        return Endpoint(join_host_port(host, port) for host in sorted(hosts, key=distance)[:MAX_ADDRESSES])

    def _report(self) -> None:
        # A server that was killed and started again is listed under its old name too.
        endpoints = tuple(dict.fromkeys(self._servers.values()))
        problem = None if endpoints else f"every server of {self._kind} has said goodbye"
        if self._is_full:
            problem = f"more than {MAX_SERVERS} servers announce {self._kind}, and the rest are left out"
        self._run.report(Resolution(endpoints, problem))

    def _report_silence(self) -> None:
        if not self._servers:
            self._run.fail(f"no server on the local network announces {self._kind}")
