"""The channel for `grpc.aio`."""

from grpc_steady.aio._channel import Channel
from grpc_steady.aio._factories import insecure_channel, secure_channel
from grpc_steady.aio._shared import Channels

__all__ = ["Channel", "Channels", "insecure_channel", "secure_channel"]
