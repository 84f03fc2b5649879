"""The library's logger."""

import logging
from collections.abc import Callable
from functools import lru_cache

from grpc_steady._support.text import printable

logger = logging.getLogger("grpc_steady")


def guarded(callback: Callable[..., object], *arguments: object) -> None:
    """Run code whose exception must not stop ours."""
    try:
        callback(*arguments)
    except Exception:
        logger.exception("the callback %r raised", callback)


# Some libraries make a channel for each request.
@lru_cache(maxsize=1024)
def warn_once(subject: str, note: str) -> None:
    logger.warning("%s: %s", printable(subject), printable(note))
