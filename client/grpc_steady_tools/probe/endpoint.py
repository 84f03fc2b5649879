"""One address of a target, and the two ways in: a socket, and a plain grpcio channel."""

import asyncio
import functools
import socket
import ssl
from dataclasses import dataclass

import grpc

from grpc_steady._resolver.address import literal_target, split_host_port
from grpc_steady_tools.probe.access import Access

UNIX = "unix:"


@dataclass(frozen=True)
class Endpoint:
    address: str  # "10.0.0.1:443", "[::1]:443" or "unix:path"
    authority: str
    access: Access
    timeout: float

    @property
    def _path(self) -> str | None:
        return self.address.removeprefix(UNIX).removeprefix("//") if self.address.startswith(UNIX) else None

    @property
    def family(self) -> socket.AddressFamily:
        if self._path:
            return socket.AF_UNIX
        return socket.AF_INET6 if self.address.startswith("[") else socket.AF_INET

    @property
    def server_name(self) -> str:
        return split_host_port(self.authority)[0].removesuffix(".")

    @functools.cached_property
    def tls_context(self) -> ssl.SSLContext:
        return self.access.observing_context()

    async def dial(self) -> socket.socket:
        connecting = socket.socket(self.family)
        try:
            connecting.setblocking(False)
            await asyncio.get_running_loop().sock_connect(
                connecting, self._path or split_host_port(self.address)
            )
        except BaseException:
            connecting.close()
            raise
        return connecting

    def channel(self) -> grpc.aio.Channel:
        target = self.address if self._path else literal_target(self.address)
        options = [
            ("grpc.default_authority", self.authority),
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        if credentials := self.access.credentials():
            return grpc.aio.secure_channel(target, credentials, options)
        return grpc.aio.insecure_channel(target, options)
