"""`grpc_steady.Channels`."""

from contextlib import ExitStack

import grpc

from grpc_steady._channel.registry import Borrowed, Registry
from grpc_steady._sync.channel import Channel
from grpc_steady._sync.factories import insecure_channel, secure_channel
from grpc_steady._sync.subscriptions import Subscriber


class SharedChannel(Borrowed, grpc.Channel):
    def subscribe(self, callback: Subscriber, try_to_connect: bool | None = False) -> None:
        self._owned.subscribe(callback, try_to_connect)

    def unsubscribe(self, callback: Subscriber) -> None:
        self._owned.unsubscribe(callback)

    def close(self) -> None:
        """Does nothing: others are using it. `Channels.close` closes it."""

    def __enter__(self) -> SharedChannel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Channels(Registry[Channel, SharedChannel]):
    """Channels and stubs by name, to be asked for as often as you like, from any thread."""

    def __init__(self) -> None:
        super().__init__(insecure_channel, secure_channel, SharedChannel)

    def close(self) -> None:
        with ExitStack() as closing:
            for channel in self._give_up():
                closing.callback(channel.close)

    def __enter__(self) -> Channels:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
