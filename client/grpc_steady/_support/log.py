"""The library's logger."""

import logging
from collections.abc import Callable

logger = logging.getLogger("grpc_steady")


def guarded(callback: Callable[..., object], *arguments: object) -> None:
    """Run code whose exception must not stop ours."""
    try:
        callback(*arguments)
    except Exception:
        logger.exception("the callback %r raised", callback)
