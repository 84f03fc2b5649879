"""What the sync and the aio `Channels` have in common."""

from collections.abc import Callable
from typing import Any, cast

from grpc_steady._channel.dialer import Credentials
from grpc_steady._channel.snapshot import Snapshot


def _delegate(name: str) -> Callable[..., Any]:
    def call(self: Borrowed, *arguments: Any, **options: Any) -> Any:
        return getattr(self._owned, name)(*arguments, **options)

    return call


class Borrowed:
    """Stands for a channel that someone else will close."""

    def __init__(self, channel: Any) -> None:
        self._owned = channel

    @property
    def _channel(self) -> Any:
        return self._owned._channel

    unary_unary = _delegate("unary_unary")
    unary_stream = _delegate("unary_stream")
    stream_unary = _delegate("stream_unary")
    stream_stream = _delegate("stream_stream")

    def snapshot(self) -> Snapshot:
        return cast(Snapshot, self._owned.snapshot())

    def __repr__(self) -> str:
        return f"<shared {self._owned!r}>"


class Registry[Owned, Shared: "Borrowed"]:
    """Takes no lock, since each change is one dict operation. So a fork cannot catch it locked."""

    def __init__(
        self,
        insecure: Callable[..., Owned],
        secure: Callable[..., Owned],
        share: Callable[[Owned], Shared],
    ) -> None:
        self._insecure, self._secure, self._share = insecure, secure, share
        self._shared: dict[str, Shared] = {}
        self._stubs: dict[tuple[str, object], Any] = {}
        self._closed = False

    def add(self, name: str, target: str, credentials: Credentials | None = None, **settings: Any) -> None:
        """Name a channel. `settings` are those of the factories: `options`, `policy`, `resolver` and so on.

        Mistakes in them are raised now, but nothing is dialled until the channel is used.
        """
        self._check_open()
        if credentials is None:
            shared = self._share(self._insecure(target, **settings))
        else:
            shared = self._share(self._secure(target, credentials, **settings))
        if self._shared.setdefault(name, shared) is not shared:
            raise ValueError(f"there is a channel named {name!r} already")

    def channel(self, name: str) -> Shared:
        """The one channel of that name. Closing it, as a `with` block does, leaves it open."""
        self._check_open()
        try:
            return self._shared[name]
        except KeyError:
            raise KeyError(f"no channel is named {name!r}; those added are {list(self._shared)}") from None

    def stub[Stub](self, name: str, stub_class: Callable[[Shared], Stub]) -> Stub:
        """The one stub of that class on that channel."""
        channel, key = self.channel(name), (name, stub_class)
        if key not in self._stubs:
            self._stubs.setdefault(key, stub_class(channel))
        return cast(Stub, self._stubs[key])

    def __contains__(self, name: object) -> bool:
        return name in self._shared

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("these Channels have been closed")

    def _give_up(self) -> list[Owned]:
        """Hand out nothing more, and return the channels to close."""
        self._closed = True
        return [shared._owned for shared in list(self._shared.values())]
