"""The drop-ins for `grpc.insecure_channel` and `grpc.secure_channel`."""

from typing import Any

import grpc

from grpc_steady._channel.assembly import ChannelOptions, Hook, Request
from grpc_steady._channel.dialer import Credentials, check_credentials
from grpc_steady._policy.policy import Policy
from grpc_steady._process import channels
from grpc_steady._resolver.custom import CustomResolver
from grpc_steady._support import diversion, patches
from grpc_steady._sync.channel import Channel
from grpc_steady._sync.runtime import ThreadRuntime


def insecure_channel(
    target: str,
    options: ChannelOptions | None = None,
    compression: grpc.Compression | None = None,
    *,
    policy: Policy | None = None,
    resolver: CustomResolver | None = None,
    on_event: Hook | None = None,
) -> Channel:
    """Like `grpc.insecure_channel`. Nothing is looked up or dialled until the channel is used."""
    return _open(
        Request(target, options, None, compression, policy=policy, resolver=resolver, on_event=on_event)
    )


def secure_channel(
    target: str,
    credentials: Credentials,
    options: ChannelOptions | None = None,
    compression: grpc.Compression | None = None,
    *,
    policy: Policy | None = None,
    resolver: CustomResolver | None = None,
    on_event: Hook | None = None,
) -> Channel:
    """Like `grpc.secure_channel`. If `credentials` is a function, each new connection calls it."""
    check_credentials(credentials)
    return _open(
        Request(
            target, options, credentials, compression, policy=policy, resolver=resolver, on_event=on_event
        )
    )


def beneath_patches(request: Request) -> Channel:
    """For a call that has come through grpcio's factory, and so through all that others have added to it."""
    return Channel(channels.open_core(ThreadRuntime, request), None)


def _open(request: Request) -> Channel:
    patches.refuse_reentry()
    secure = request.credentials is not None
    factory: Any = grpc.secure_channel if secure else grpc.insecure_channel
    if channels.is_left_to_grpcio(request.target, request.resolver):
        target, options, credentials = request.target, request.options, request.fixed_credentials()
        first = (target, credentials) if secure else (target,)
        plain: Channel = patches.plain(factory, *first, options=options, compression=request.compression)
        return channels.with_snapshot(
            plain or diversion.sync.plain(target, options, credentials, request.compression), target
        )
    core = channels.open_core(ThreadRuntime, request)
    return Channel(core, patches.wrapped_by(factory, request.target, secure=secure))
