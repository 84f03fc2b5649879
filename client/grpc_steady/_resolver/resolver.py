"""What every resolver is: a source that pushes lists of endpoints to the channels that listen."""

import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import NamedTuple

from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._support.text import printable

# A channel that wakes from idleness waits this long for a fresh answer before it gets the old one.
WAIT_FOR_FRESH = 1.0
# Calls wait for the first answer as long as grpcio's do.
FIRST_ANSWER_WITHIN = 120.0


class LookupFailed(Exception):
    """A source gave no answer that can be used. The message says why."""


class NoSuchName(LookupFailed):
    """The name does not exist, so no other query about it is worth waiting for."""


def describe(failure: BaseException) -> str:
    return printable(
        str(failure) if isinstance(failure, LookupFailed) else f"the resolver raised {failure!r}"
    )


def no_answer(seconds: float) -> str:
    return f"the look-up failed: no answer within {seconds:g}s"


class Change(NamedTuple):
    """How a list differs from the one before. Whoever has that very tuple need not read the new one."""

    since: tuple[Endpoint, ...]
    removed: tuple[Endpoint, ...]
    added: tuple[Endpoint, ...]
    """An endpoint whose fields have changed is removed, and added anew. No two share an address."""


class Resolution(NamedTuple):
    """After an `error`, `endpoints` are the last good ones, unless the source says it has none."""

    endpoints: tuple[Endpoint, ...]
    error: str | None = None
    duration: float = 0.0
    change: Change | None = None


type Listener = Callable[[Resolution], None]
"""A bound method. It is called on any thread, perhaps under the resolver's lock, and never blocks."""


class Resolver:
    """A subclass calls `publish`, and overrides `listeners_changed` to work only while someone listens."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.latest: Resolution | None = None
        # Weak, because a channel whose event loop has ended never leaves.
        self._listeners: dict[weakref.WeakMethod[Listener], float] = {}

    def subscribe(self, listener: Listener, refresh: float) -> None:
        """`refresh` is the channel's `dns_refresh`. Subscribing again changes it."""
        with self.lock:
            self._listeners[weakref.WeakMethod(listener)] = refresh
            self.greet(listener)
            self.listeners_changed()

    def unsubscribe(self, listener: Listener) -> None:
        with self.lock:
            self._listeners.pop(weakref.WeakMethod(listener), None)
            self.listeners_changed()

    def look_again(self) -> None:
        """A hint that the endpoints may be out of date. It can come at any rate."""

    def greet(self, listener: Listener) -> None:
        """Give a new listener what is known. Has the lock."""
        if self.latest is not None:
            listener(self.latest)

    def listeners_changed(self) -> None:
        """Has the lock."""

    @property
    def refresh(self) -> float | None:
        """The shortest that a listener wants, or None if nobody listens. Needs the lock."""
        return min(self._listeners.values(), default=None)

    def forget_collected(self) -> None:
        self._listeners = {weak: refresh for weak, refresh in self._listeners.items() if weak()}

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        return self.latest.endpoints if self.latest else ()

    def reusing(self, endpoints: tuple[Endpoint, ...]) -> tuple[Endpoint, ...]:
        """Put the last list's objects in place of equal ones, which lets a channel skip them."""
        before = {endpoint: endpoint for endpoint in self.endpoints}
        return tuple(before.get(endpoint, endpoint) for endpoint in endpoints)

    def publish(self, resolution: Resolution) -> None:
        with self.lock:
            self.latest = resolution
            self.forget_collected()
            for weak in list(self._listeners):
                if listener := weak():
                    listener(resolution)


class Fixed(Resolver):
    def __init__(self, endpoints: tuple[Endpoint, ...]) -> None:
        super().__init__()
        self.latest = Resolution(endpoints)


_shared: weakref.WeakValueDictionary[Hashable, Resolver] = weakref.WeakValueDictionary()
_shared_lock = threading.RLock()


def shared(key: Hashable, make: Callable[[], Resolver]) -> Resolver:
    """The one resolver for all the channels of this process that ask with the same key."""
    with _shared_lock:
        return _shared.get(key) or _shared.setdefault(key, make())


def _forget_in_child() -> None:
    global _shared, _shared_lock
    _shared, _shared_lock = weakref.WeakValueDictionary(), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
