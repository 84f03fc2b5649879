"""Has grpcio's four factories return other channels.

It acts beneath them, where they call their channel classes. So it also reaches a factory that was imported by
name beforehand, and tracing libraries can patch and unpatch the factories in any order with it.
tests/process/test_install.py pins the private names.
"""

import sys
from collections.abc import Callable
from typing import Any

import grpc
from grpc import _channel
from grpc.aio import _channel as _aio_channel

from grpc_steady._support.patches import wants_plain

_FACTORY_MODULES = ("grpc", "grpc.aio._channel")


class Diversion:
    """`make` takes a target, options, credentials, compression and, for aio, interceptors."""

    def __init__(self, channel_class: type[Any]) -> None:
        self._class = channel_class
        self._make: Callable[..., Any] | None = None

    def start(self, make: Callable[..., Any]) -> None:
        """Where `make` returns None, grpcio makes its own channel."""
        self._make = make
        self._class.__new__ = staticmethod(self._new)  # type: ignore[assignment]

    def stop(self) -> None:
        # A class that has had a __new__ cannot take arguments once it is deleted, so that stays.
        self._make = None

    def plain(self, target: str, options: Any, credentials: Any, *rest: Any) -> Any:
        """grpcio's own channel, made without its factories."""
        return self._class(target, options, credentials and credentials._credentials, *rest)

    def _new(self, cls: type[Any], *arguments: Any, **_: Any) -> Any:
        make = self._make
        if make and sys._getframe(1).f_globals.get("__name__") in _FACTORY_MODULES and not wants_plain.get():
            target, options, credentials, *rest = arguments
            if channel := make(target, options, credentials and grpc.ChannelCredentials(credentials), *rest):
                return channel
        return object.__new__(cls)


sync, aio = Diversion(_channel.Channel), Diversion(_aio_channel.Channel)
