"""Tells the local network of a server, so that `mdns:///name` finds it."""

import asyncio
import contextlib
import os
import threading
from ipaddress import IPv4Address
from typing import TYPE_CHECKING, Self

from grpc_steady._policy import checks
from grpc_steady._resolver.address import split_host_port

if TYPE_CHECKING:
    from zeroconf import Zeroconf


class Announcement:
    """Announces the server that listens on `address`, such as "0.0.0.0:50051", from `start` until `stop`.

    It is also a context manager, plain or async. Stop it before the drain, so that clients leave first.
    """

    def __init__(self, name: str, address: str) -> None:
        from grpc_steady._support.multicast import service_type  # an extra

        checks.instance("name", name, str)
        checks.instance("address", address, str)
        self._type = service_type(name)
        self._host, self._port = _announceable(address)
        self._lock = threading.Lock()
        self._network: Zeroconf | None = None

    def start(self) -> None:
        """It blocks for about half a second, while the announcement is sent three times."""
        from zeroconf import ServiceInfo, Zeroconf

        with self._lock:
            if self._network is not None:
                return
            hosts = self._hosts()
            # A random name is unique without asking the network, and does not give away the machine's.
            label = f"grpc-{os.urandom(8).hex()}"
            info = ServiceInfo(
                self._type,
                f"{label}.{self._type}",
                self._port,
                server=f"{label}.local.",
                parsed_addresses=hosts,
            )
            # Loopback is announced on loopback alone, where it means the same to all who hear it.
            network = Zeroconf(
                ["127.0.0.1"] if IPv4Address(hosts[0]).is_loopback else hosts, use_asyncio=False
            )
            try:
                network.register_service(info, cooperating_responders=True, strict=False)
            except BaseException:
                network.close()
                raise
            self._network = network

    def stop(self) -> None:
        """Say goodbye. It blocks for about a quarter of a second."""
        with self._lock:
            network, self._network = self._network, None
            if network is not None:
                network.close()

    def _hosts(self) -> list[str]:
        from grpc_steady._support.multicast import local_interfaces

        if not self._host.is_unspecified:
            return [str(self._host)]
        return sorted(str(each.ip) for each in local_interfaces() if not each.ip.is_loopback) or ["127.0.0.1"]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        try:
            await asyncio.to_thread(self.start)
        except asyncio.CancelledError:  # the thread goes on
            await asyncio.to_thread(self.stop)
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.stop)


def _announceable(address: str) -> tuple[IPv4Address, int]:
    with contextlib.suppress(ValueError):
        host, port = split_host_port(address, default_port=0)
        if port:
            return IPv4Address({"localhost": "127.0.0.1", "::": "0.0.0.0"}.get(host.lower(), host)), port
    raise ValueError(f"only an IPv4 address or [::], with its port, can be announced, not {address!r:.100}")
