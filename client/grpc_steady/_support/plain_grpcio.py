"""What plain grpcio makes of a channel's arguments, and the private names that client libraries read on it.

tests/policy/test_plain_grpcio.py pins each item.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import grpc
from grpc import _channel

from grpc_steady._support.grpcio_internals import STATES

PER_ATTEMPT_TIMEOUT_SWITCH = "grpc.experimental.enable_hedging"

OTHER_BALANCERS = frozenset({"weighted_round_robin", "grpclb"})
"""Those that grpcio has besides pick_first and round_robin, and that work with no settings."""
CONFIGURED_BALANCERS = frozenset(
    f"{name}_experimental"
    for name in ("ring_hash", "outlier_detection", "priority", "weighted_target", "rls", "cds")
)

_SCHEME = re.compile(r"(?:dns|ipv[46]|unix|unix-abstract|vsock|xds|google-c2p):|[a-z][\w+.-]*://")


# A library that makes a channel for each request passes the same few configs.
@lru_cache(maxsize=32)
def accepts_service_config(config: bytes, per_attempt_timeouts: bool) -> bool:
    """Ask a channel that is never used, and so dials nothing. With a bad config it is born failed."""
    options = [("grpc.service_config", config), (PER_ATTEMPT_TIMEOUT_SWITCH, per_attempt_timeouts)]
    with _channel.Channel("ipv4:127.0.0.1:0", options, None, None) as channel:
        return bool(
            channel._channel.check_connectivity_state(False) == grpc.ChannelConnectivity.IDLE.value[0]
        )


def state_of(channel: Any) -> grpc.ChannelConnectivity:
    """Of a plain channel, sync or aio, inside any interceptors."""
    while channel is not None and not hasattr(channel, "check_connectivity_state"):
        channel = getattr(channel, "_channel", None)
    with suppress(ValueError):  # it is closed
        if channel is not None:
            return STATES[channel.check_connectivity_state(False)]
    return grpc.ChannelConnectivity.SHUTDOWN


class InnerChannel:
    """Stands for `channel._channel`, the only place where grpcio tells a channel's target and state."""

    def __init__(self, target: str, state: Callable[[bool], grpc.ChannelConnectivity]) -> None:
        self._target, self._state = target, state

    def target(self) -> bytes:
        return (self._target if _SCHEME.match(self._target) else f"dns:///{self._target}").encode()

    def check_connectivity_state(self, try_to_connect: bool) -> int:
        return self._state(try_to_connect).value[0]
