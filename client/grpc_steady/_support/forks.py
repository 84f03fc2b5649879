"""What grpcio cannot do in a forked child. A channel fails at once where grpcio would hang or crash."""

import os

from grpc_steady._support import grpcio_internals
from grpc_steady._support.log import logger

_AIO = (
    "grpc-steady: grpc.aio was in use when this process was forked, and cannot work in the child. Make the "
    "first aio call after the fork, use a sync channel before it, or start children with 'spawn'"
)
_SUPPORT_OFF = (
    "grpc-steady: a channel was in use when this process was forked, and GRPC_ENABLE_FORK_SUPPORT is off. "
    "Unset it, make the first call after the fork, or start children with 'spawn'"
)
_CALLS_OPEN = (
    "this process was forked while calls were under way, which now and then makes grpcio crash the child. "
    "Fork while no call is open, or start children with 'spawn'"
)


class ForkDamage:
    """`sync` and `aio` say why such channels cannot work in this process."""

    sync: str | None = None
    aio: str | None = None
    _aio_was_running = False

    def before_fork(self) -> None:
        self._aio_was_running = grpcio_internals.aio_is_running()

    def in_child(self, *, connected: bool, calls_open: bool) -> None:
        support = os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "").lower()
        if connected and support in ("0", "f", "false", "n", "no"):
            self.sync = self.aio = _SUPPORT_OFF
        if self._aio_was_running:
            self.aio = _AIO
        # Refusing would not help: the crash does not wait for the child to use the channel.
        if calls_open:
            logger.warning(_CALLS_OPEN)


fork_damage = ForkDamage()
