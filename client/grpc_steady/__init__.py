"""A gRPC channel that stays up: a drop-in `grpc.Channel`, and in `aio` a drop-in `grpc.aio.Channel`."""

from importlib import import_module
from typing import TYPE_CHECKING

from grpc_steady import events
from grpc_steady._call.deadlines import deadline
from grpc_steady._channel.snapshot import ConnectionSnapshot, Snapshot
from grpc_steady._install import install, uninstall
from grpc_steady._policy.method import Hedge, Method, Retry
from grpc_steady._policy.policy import Policy
from grpc_steady._policy.values import Budget, Heartbeat, Keepalive, SizeLimits, Throttle
from grpc_steady._process.channels import snapshots
from grpc_steady._resolver.custom import Feed, Watch
from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._sync.channel import Channel
from grpc_steady._sync.factories import insecure_channel, secure_channel
from grpc_steady._sync.shared import Channels

if TYPE_CHECKING:
    from grpc_steady import aio
    from grpc_steady._explain import Cause, Explanation, explain
else:

    def __getattr__(name: str) -> object:
        # A program that does not use these does not pay for loading them.
        if name == "aio":
            return import_module("grpc_steady.aio")
        if name in ("Cause", "Explanation", "explain"):
            return getattr(import_module("grpc_steady._explain"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Budget",
    "Cause",
    "Channel",
    "Channels",
    "ConnectionSnapshot",
    "Endpoint",
    "Explanation",
    "Feed",
    "Heartbeat",
    "Hedge",
    "Keepalive",
    "Method",
    "Policy",
    "Retry",
    "SizeLimits",
    "Snapshot",
    "Throttle",
    "Watch",
    "aio",
    "deadline",
    "events",
    "explain",
    "insecure_channel",
    "install",
    "secure_channel",
    "snapshots",
    "uninstall",
]
