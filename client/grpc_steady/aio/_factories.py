"""The drop-ins for `grpc.aio.insecure_channel` and `grpc.aio.secure_channel`."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

import grpc

from grpc_steady._channel.assembly import ChannelOptions, Hook, Request
from grpc_steady._channel.dialer import Credentials, check_credentials
from grpc_steady._policy.policy import Policy
from grpc_steady._process import channels
from grpc_steady._resolver.custom import CustomResolver
from grpc_steady._support import diversion, grpcio_internals, patches
from grpc_steady.aio import _interceptors as interception
from grpc_steady.aio._channel import Channel
from grpc_steady.aio._runtime import LoopRuntime


def _with_patched(
    interceptors: Iterable[Any] | None, factory: Callable[..., Any], target: str, secure: bool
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
    resolver: CustomResolver | None = None,
    on_event: Hook | None = None,
) -> Channel:
    """Like `grpc.aio.insecure_channel`. Nothing is looked up or dialled until the channel is used."""
    request = Request(target, options, None, compression, policy=policy, resolver=resolver, on_event=on_event)
    return _open(request, interceptors)


def secure_channel(
    target: str,
    credentials: Credentials,
    options: ChannelOptions | None = None,
    compression: grpc.Compression | None = None,
    interceptors: Iterable[Any] | None = None,
    *,
    policy: Policy | None = None,
    resolver: CustomResolver | None = None,
    on_event: Hook | None = None,
) -> Channel:
    """Like `grpc.aio.secure_channel`. If `credentials` is a function, each new connection calls it."""
    check_credentials(credentials)
    request = Request(
        target, options, credentials, compression, policy=policy, resolver=resolver, on_event=on_event
    )
    return _open(request, interceptors)


def beneath_patches(request: Request, interceptors: Iterable[Any] | None) -> Channel:
    """For a call that has come through grpcio's factory, and so through all that others have added to it."""
    kinds = interception.by_kind(interceptors)
    return Channel(channels.open_core(LoopRuntime, request), kinds)


def _open(request: Request, interceptors: Iterable[Any] | None) -> Channel:
    patches.refuse_reentry()
    secure = request.credentials is not None
    factory: Any = grpc.aio.secure_channel if secure else grpc.aio.insecure_channel
    # grpcio's channel is tied to the loop that it is made in, so one that is made before its loop stays ours.
    if asyncio._get_running_loop() and channels.is_left_to_grpcio(request.target, request.resolver):
        target, options, credentials = request.target, request.options, request.fixed_credentials()
        first = (target, credentials) if secure else (target,)
        rest = {"compression": request.compression, "interceptors": list(interceptors or ())}
        plain: Channel = patches.plain(factory, *first, options=options, **rest)
        return channels.with_snapshot(
            plain or diversion.aio.plain(target, options, credentials, *rest.values()), target
        )
    core = channels.open_core(LoopRuntime, request)
    return Channel(core, _with_patched(interceptors, factory, request.target, secure))
