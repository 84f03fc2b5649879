"""The `grpc.aio.Channel` face of the engine, on an event loop."""

from grpc_steady.aio._channel import Channel, insecure_channel, secure_channel
from grpc_steady.aio._shared import Channels

__all__ = ["Channel", "Channels", "insecure_channel", "secure_channel"]
