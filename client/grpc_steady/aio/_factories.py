"""The drop-ins for `grpc.aio.insecure_channel` and `grpc.aio.secure_channel`."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

import grpc

from grpc_steady._channel.assembly import ChannelOptions, Hook, assemble
from grpc_steady._channel.dialer import Credentials, check_credentials
from grpc_steady._policy.policy import Policy
from grpc_steady._resolver.lookups import Resolver
from grpc_steady._support import grpcio_internals, patches
from grpc_steady.aio import _interceptors as interception
from grpc_steady.aio._channel import Channel
from grpc_steady.aio._runtime import LoopRuntime


def _with_patched(
    interceptors: Iterable[Any] | None, factory: Callable[..., Any], target: str, *, secure: bool = False
) -> Any:
    """Tracing libraries patch grpcio's factories to add interceptors. Take those over."""
    kinds = interception.by_kind(interceptors)
    if not grpcio_internals.is_patched(factory):
        return kinds

    async def take_over() -> None:
        unused = patches.wrapped_by(factory, target, secure=secure)
        if unused is None:
            return
        for kind, own in kinds.items():
            own[:0] = grpcio_internals.interceptors_of(unused, kind)
        await unused.close()

    if asyncio._get_running_loop() is not None:
        grpcio_internals.finished(take_over())
    else:
        # grpcio's factories need a loop, and the caller may have none yet.
        with closing(asyncio.new_event_loop()) as loop:
            loop.run_until_complete(take_over())
    return kinds


def insecure_channel(
    target: str,
    options: ChannelOptions | None = None,
    compression: grpc.Compression | None = None,
    interceptors: Iterable[Any] | None = None,
    *,
    policy: Policy | None = None,
    resolver: Resolver | None = None,
    on_event: Hook | None = None,
) -> Channel:
    """Like `grpc.aio.insecure_channel`. Nothing is looked up or dialled until the channel is used."""
    patches.refuse_reentry()
    core = assemble(LoopRuntime, target, None, options, compression, policy, resolver, on_event)
    return Channel(core, _with_patched(interceptors, grpc.aio.insecure_channel, target))


def secure_channel(
    target: str,
    credentials: Credentials,
    options: ChannelOptions | None = None,
    compression: grpc.Compression | None = None,
    interceptors: Iterable[Any] | None = None,
    *,
    policy: Policy | None = None,
    resolver: Resolver | None = None,
    on_event: Hook | None = None,
) -> Channel:
    """Like `grpc.aio.secure_channel`. If `credentials` is a function, each new connection calls it."""
    check_credentials(credentials)
    patches.refuse_reentry()
    core = assemble(LoopRuntime, target, credentials, options, compression, policy, resolver, on_event)
    return Channel(core, _with_patched(interceptors, grpc.aio.secure_channel, target, secure=True))
