"""Checks what a channel factory was given, and builds the core from it."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import grpc

from grpc_steady._call.reporter import Reporter
from grpc_steady._call.runtime import Runtime
from grpc_steady._channel.core import Core
from grpc_steady._channel.dialer import Credentials, Dialer
from grpc_steady._policy.options import settle
from grpc_steady._policy.policy import Policy
from grpc_steady._resolver.destination import Destination
from grpc_steady._resolver.lookups import Resolver
from grpc_steady._support.log import logger
from grpc_steady._support.text import printable
from grpc_steady.events import Event

ChannelOptions = Iterable[tuple[str, Any]]
Hook = Callable[[Event], object]

# A generated service config can repeat one mistake for each of its methods.
_MOST_NOTES = 20


def assemble(
    new_runtime: Callable[[], Runtime],
    target: str,
    credentials: Credentials | None,
    options: ChannelOptions | None,
    compression: grpc.Compression | None,
    policy: Policy | None,
    resolver: Resolver | None,
    on_event: Hook | None,
) -> Core:
    settings = settle(policy, options)
    destination = Destination(target, resolver, settings)
    dialer = Dialer(destination, settings, credentials, compression)
    for note in settings.notes[:_MOST_NOTES]:
        warn_once(destination.name, note)
    if (more := len(settings.notes) - _MOST_NOTES) > 0:
        warn_once(destination.name, f"and {more} more remarks on its options")
    return Core(destination, settings, dialer, Reporter(on_event), new_runtime)


# Some libraries make a channel for each request.
@lru_cache(maxsize=1024)
def warn_once(target: str, note: str) -> None:
    logger.warning("%s: %s", printable(target), printable(note))
