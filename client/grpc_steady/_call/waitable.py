"""How callers wait for a call, on a thread or on a loop."""

from collections.abc import Callable

from grpc_steady._call.dispatcher import Dispatcher
from grpc_steady._call.route import Route
from grpc_steady._support.log import guarded

type Callbacks = tuple[Callable[[], object], ...]


class Waitable:
    __slots__ = ("_done_callbacks", "_watchers", "core", "done", "route", "settled", "version")

    core: Dispatcher
    route: Route
    settled: bool
    """The outcome is decided."""
    done: bool
    """It has also been reported, so the caller may see it."""
    version: int
    """Counts the changes that a waiter could care about."""
    _watchers: Callbacks
    _done_callbacks: Callbacks

    def watch(self, version: int, watcher: Callable[[], object]) -> bool:
        """Call `watcher` once, at the next change. Return False if there has been one since `version`."""
        with self.core.lock:
            # Added before the check, because `changed` takes the lock only if it sees a watcher.
            before, self._watchers = self._watchers, (*self._watchers, watcher)
            if self.version == version:
                return True
            self._watchers = before
            return False

    def unwatch(self, watcher: Callable[[], object]) -> None:
        with self.core.lock:
            self._watchers = tuple(other for other in self._watchers if other is not watcher)

    def when_done(self, callback: Callable[[], object]) -> bool:
        """Return False, and keep nothing, if it is done already."""
        with self.core.lock:
            if not self.done:
                self._done_callbacks += (callback,)
            return not self.done

    def changed(self) -> None:
        self.version += 1
        if self._watchers:
            with self.core.lock:
                watchers, self._watchers = self._watchers, ()
            for watcher in watchers:
                watcher()

    def _finish(self) -> None:
        core = self.core
        with core.lock:
            self.done = True
            core.calls.discard(self)
            self.version += 1
        if self._watchers:
            self.changed()
        if self._done_callbacks:
            callbacks, self._done_callbacks = self._done_callbacks, ()
            self._call_back(callbacks)

    def _call_back(self, callbacks: Callbacks) -> None:
        for callback in callbacks:
            guarded(callback)
