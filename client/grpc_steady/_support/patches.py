"""Calls grpcio's factories as other libraries have patched them, but never so that they lead back to ours."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import grpc

from grpc_steady._support import grpcio_internals

wants_plain: ContextVar[bool] = ContextVar("wants_plain", default=False)


class _OwnFactoryError(Exception):
    pass


def plain(factory: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """None if the program has assigned our factory to grpcio's. Other patches are then around us already."""
    with wants_plain.set(True):
        try:
            return factory(*arguments, **keywords)
        except _OwnFactoryError:
            return None


def wrapped_by(factory: Callable[..., Any], target: str, *, secure: bool = False) -> Any:
    """An unused grpcio channel in whatever a patch puts around it. None if there is nothing to take over."""
    if not grpcio_internals.is_patched(factory):
        return None
    return plain(factory, target, grpc.local_channel_credentials()) if secure else plain(factory, target)


def refuse_reentry() -> None:
    if wants_plain.get():
        raise _OwnFactoryError
