"""Hands events to the user's hook and to standard logging."""

import logging
import math
from collections.abc import Callable

from grpc_steady._support.log import guarded, logger
from grpc_steady._support.text import printable
from grpc_steady.events import Event

_WARN_EVERY = 30.0  # for each channel and kind of trouble: a backend that flaps must not flood the log


class Reporter:
    def __init__(self, hook: Callable[[Event], object] | None) -> None:
        if not (hook is None or callable(hook)):
            raise TypeError(f"on_event must be a function, not {hook!r}")
        self.hook = hook
        self._warned_at: dict[str, float] = {}
        self._unended: set[tuple[str, str]] = set()

    def follows_calls(self) -> bool:
        """Whether anyone would see the events of a healthy call. If not, they are not made."""
        return self.hook is not None or logger.isEnabledFor(logging.DEBUG)

    def would_show(self, event: Event) -> bool:
        if self.hook is not None or logger.isEnabledFor(event.level):
            return True
        trouble = event.trouble
        return trouble is not None and (trouble.began or trouble[:2] in self._unended)

    def report(self, *events: Event) -> None:
        for event in events:
            level = event.level if event.trouble is None else self._level_of_trouble(event)
            if logger.isEnabledFor(level):
                logger.log(level, "%s: %s", printable(event.target), event, extra={"grpc_steady": event})
            if (hook := self.hook) is not None:
                guarded(hook, event)

    def _level_of_trouble(self, event: Event) -> int:
        """Trouble is a warning, at a bounded rate. So is the end of the trouble that was warned of."""
        assert event.trouble is not None
        kind, subject, began = event.trouble
        if began and abs(event.time - self._warned_at.get(kind, -math.inf)) >= _WARN_EVERY:
            self._warned_at[kind] = event.time
            self._unended.add((kind, subject))
        elif not began and (kind, subject) in self._unended:
            self._unended.remove((kind, subject))
        else:
            return event.level
        return logging.WARNING
