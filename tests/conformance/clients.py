"""The clients that must all behave alike."""

from contextlib import AsyncExitStack, ExitStack
from typing import NamedTuple

import grpc
import pytest

import grpc_steady
from grpc_steady._support import wire
from tests.conformance.peer import PATIENCE


class Variant(NamedTuple):
    library: object
    connected: bool = False
    hooked: bool = False
    proxied: bool = False


VARIANTS = {
    "grpcio": Variant(grpc),
    "fresh": Variant(grpc_steady),
    # Only on a connected channel with no hook does a blocking unary call take the fast path.
    "connected": Variant(grpc_steady, connected=True),
    "hooked": Variant(grpc_steady, connected=True, hooked=True),
    "proxied": Variant(grpc, proxied=True),
}


def only(*names):
    return pytest.mark.parametrize("clients", names, indirect=True)


# For what only the channel decides, so that the proxy has no part in it.
direct = only("grpcio", "fresh", "connected")
unconnected = only("grpcio", "fresh")


class Clients:
    """Opens channels of one variant. `sync` and `aio` take the address of the server behind any proxy."""

    def __init__(self, variant, kit):
        self.variant, self._kit = variant, kit
        self.sync_channels, self.aio_channels = ExitStack(), AsyncExitStack()

    def sync(self, address, **settings):
        channel = self.sync_channels.enter_context(self._open(self.variant.library, address, **settings))
        if self.variant.connected:
            assert channel.unary_unary(wire.HEARTBEAT_METHOD).future(b"", PATIENCE).exception()
        return channel

    async def aio(self, address, **settings):
        channel = self._open(self.variant.library.aio, address, **settings)
        await self.aio_channels.enter_async_context(channel)
        if self.variant.connected:
            await channel.channel_ready()
        return channel

    def _open(self, module, address, *, options=(), certificates=None, **settings):
        if self.variant.proxied:
            tls = certificates.server_settings() | {"upstream_ca": certificates.ca} if certificates else {}
            address = self._kit.server(upstream=address, in_process=True, **tls).address
        if self.variant.hooked:
            settings["on_event"] = lambda event: None
        options = [*options, ("grpc.use_local_subchannel_pool", 1)]
        if certificates:
            return module.secure_channel(address, certificates.channel_credentials(), options, **settings)
        return module.insecure_channel(address, options, **settings)
