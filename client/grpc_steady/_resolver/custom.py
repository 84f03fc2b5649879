"""The `resolver=` argument: the user's own source of endpoints, asked or watched."""

import inspect
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.entries import Entries
from grpc_steady._resolver.polling import Found, Polling
from grpc_steady._resolver.resolver import LookupFailed, Resolution, Resolver, describe, shared
from grpc_steady._resolver.watching import Run, Watching


class Feed:
    """What a `Watch` gives its function. The methods may be called on any thread."""

    def __init__(self, run: Run, entries: Entries) -> None:
        self._run, self._entries = run, entries
        self._lock = threading.Lock()

    def publish(self, backends: Iterable[str | Endpoint]) -> None:
        """Replace the whole list. One that is empty or wrong leaves the last good list, and is reported."""
        with self._lock:
            try:
                self._run.report(Resolution(self._entries.endpoints(backends)))
            except LookupFailed as failure:
                self._run.fail(describe(failure))

    def on_stop(self, action: Callable[[], object]) -> None:
        """Call `action` if the feed stops while the function runs. Use it to end a blocking read."""
        self._run.on_stop(action)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the feed stops, or for `timeout` seconds. Return whether it has stopped."""
        return self._run.over.wait(timeout)


@dataclass(frozen=True)
class Watch:
    """A `resolver=` that is told of changes.

    `function` runs on a thread of its own while a channel is in use, and publishes to its `Feed`. The feed
    stops when the last channel closes or goes idle. If the function returns or raises before that, it is
    called again after a pause, with a new feed.
    """

    function: Callable[[Feed], object]

    def __post_init__(self) -> None:
        _check_function("Watch's function", self.function)
        if inspect.isgeneratorfunction(self.function):
            raise TypeError("Watch's function must call feed.publish(), and not yield")


type CustomResolver = Callable[[], Iterable[str | Endpoint]] | Watch


def adapt(source: CustomResolver) -> Callable[[], Resolver]:
    if not isinstance(source, Watch):
        _check_function("resolver", source)

    def make() -> Resolver:
        entries = Entries()
        if isinstance(source, Watch):
            return Watching(lambda: lambda run: source.function(Feed(run, entries)))
        return Polling(lambda: Found(entries.endpoints(source())))

    # The resolver holds on to its source, so the id stays unique.
    return lambda: shared(id(source), make)


def _check_function(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {value!r:.100}")
    if inspect.iscoroutinefunction(value) or inspect.isasyncgenfunction(value):
        raise TypeError(f"{name} runs on a thread of its own, so it must be a plain function, for aio too")
