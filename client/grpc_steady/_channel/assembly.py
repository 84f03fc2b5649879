"""Checks what a channel factory was given, and builds the core from it."""

from collections.abc import Callable, Iterable
from typing import Any

import grpc

from grpc_steady._channel.core import Core
from grpc_steady._channel.dialer import Credentials, Dialer
from grpc_steady._channel.runtime import Runtime
from grpc_steady._policy.options import settle
from grpc_steady._policy.policy import Policy
from grpc_steady._resolver.destination import Destination
from grpc_steady._resolver.lookups import Resolver
from grpc_steady._support.reporter import Reporter
from grpc_steady.events import Event

ChannelOptions = Iterable[tuple[str, Any]]
Hook = Callable[[Event], object]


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
    return Core(destination, settings, dialer, Reporter(on_event), new_runtime)
