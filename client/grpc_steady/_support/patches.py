"""Finds out what tracing libraries have patched into grpcio's factories, by making a channel for show."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import grpc

from grpc_steady._support import grpcio_internals

for_show: ContextVar[bool] = ContextVar("for_show", default=False)


class _OwnFactoryError(Exception):
    pass


def wrapped_by(factory: Callable[..., Any], target: str, *, secure: bool = False) -> Any:
    """An unused grpcio channel in whatever a patch puts around it. None if there is nothing to take over."""
    if not grpcio_internals.is_patched(factory):
        return None
    with for_show.set(True):
        try:
            return factory(target, grpc.local_channel_credentials()) if secure else factory(target)
        except _OwnFactoryError:
            # The program assigned our factory to grpcio's. Other patches are then around us already.
            return None


def refuse_reentry() -> None:
    if for_show.get():
        raise _OwnFactoryError
