"""`grpc_steady.aio.Channels`."""

import asyncio

import grpc

from grpc_steady._channel.registry import Borrowed, Registry
from grpc_steady._support import grpcio_internals
from grpc_steady.aio._channel import Channel
from grpc_steady.aio._factories import insecure_channel, secure_channel


class SharedChannel(Borrowed, grpc.aio.Channel):
    _owned: Channel

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        # Client libraries append to these lists.
        for kind in grpcio_internals.KINDS:
            setattr(self, f"_{kind}_interceptors", grpcio_internals.interceptors_of(channel, kind))

    def get_state(self, try_to_connect: bool = False) -> grpc.ChannelConnectivity:
        return self._owned.get_state(try_to_connect)

    async def wait_for_state_change(self, last_observed_state: grpc.ChannelConnectivity) -> None:
        await self._owned.wait_for_state_change(last_observed_state)

    async def channel_ready(self) -> None:
        await self._owned.channel_ready()

    async def close(self, grace: float | None = None) -> None:
        """Does nothing: others are using it. `Channels.close` closes it."""

    async def __aenter__(self) -> SharedChannel:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Channels(Registry[Channel, SharedChannel]):
    """Channels and stubs by name, to be asked for as often as you like. It can be made before its loop."""

    def __init__(self) -> None:
        super().__init__(insecure_channel, secure_channel, SharedChannel)

    async def close(self, grace: float | None = None) -> None:
        """Open calls on all the channels get the same `grace` seconds to finish."""
        await asyncio.gather(*(channel.close(grace) for channel in self._give_up()))

    async def __aenter__(self) -> Channels:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
