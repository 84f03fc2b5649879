"""Hands events to the user's hook and to standard logging."""

import logging
from collections.abc import Callable
from functools import partial

from grpc_steady._support.text import printable
from grpc_steady.events import Event

logger = logging.getLogger("grpc_steady")
logger.addHandler(logging.NullHandler())


class Reporter:
    def __init__(self, hook: Callable[[Event], object] | None) -> None:
        if not (hook is None or callable(hook)):
            raise TypeError(f"on_event must be a function, not {hook!r}")
        self._hook = hook
        self.follows_calls: Callable[[], bool] = partial(logger.isEnabledFor, logging.DEBUG)
        """Whether anyone would see the events of a healthy call. If not, they are not made."""
        if hook is not None:
            self.follows_calls = lambda: True

    def would_show(self, event: Event) -> bool:
        return self._hook is not None or logger.isEnabledFor(event.level)

    def report(self, *events: Event) -> None:
        for event in events:
            if logger.isEnabledFor(event.level):
                logger.log(
                    event.level, "%s: %s", printable(event.target), event, extra={"grpc_steady": event}
                )
            if self._hook is not None:
                guarded(self._hook, event)


def guarded(callback: Callable[..., object], *arguments: object) -> None:
    """Run the user's code where an exception must not stop ours."""
    try:
        callback(*arguments)
    except Exception:
        logger.exception("the callback %r raised", callback)
