"""The drop-ins for `grpc.insecure_channel` and `grpc.secure_channel`."""

import grpc

from grpc_steady._channel.assembly import ChannelOptions, Hook, assemble
from grpc_steady._channel.dialer import Credentials, check_credentials
from grpc_steady._policy.policy import Policy
from grpc_steady._resolver.lookups import Resolver
from grpc_steady._support import patches
from grpc_steady._sync.channel import Channel
from grpc_steady._sync.runtime import ThreadRuntime


def insecure_channel(
    target: str,
    options: ChannelOptions | None = None,
    compression: grpc.Compression | None = None,
    *,
    policy: Policy | None = None,
    resolver: Resolver | None = None,
    on_event: Hook | None = None,
) -> Channel:
    """Like `grpc.insecure_channel`. Nothing is looked up or dialled until the channel is used."""
    patches.refuse_reentry()
    core = assemble(ThreadRuntime, target, None, options, compression, policy, resolver, on_event)
    return Channel(core, patches.wrapped_by(grpc.insecure_channel, target))


def secure_channel(
    target: str,
    credentials: Credentials,
    options: ChannelOptions | None = None,
    compression: grpc.Compression | None = None,
    *,
    policy: Policy | None = None,
    resolver: Resolver | None = None,
    on_event: Hook | None = None,
) -> Channel:
    """Like `grpc.secure_channel`. If `credentials` is a function, each new connection calls it."""
    check_credentials(credentials)
    patches.refuse_reentry()
    core = assemble(ThreadRuntime, target, credentials, options, compression, policy, resolver, on_event)
    return Channel(core, patches.wrapped_by(grpc.secure_channel, target, secure=True))
