"""The `resolver=` argument: the user's own source of endpoints."""

from collections.abc import Callable, Iterable

from grpc_steady._resolver.entries import Entries, Entry
from grpc_steady._resolver.polling import Found, Polling
from grpc_steady._resolver.resolver import Resolver, shared

type CustomResolver = Callable[[], Iterable[Entry]]


def adapt(source: CustomResolver) -> Callable[[], Resolver]:
    if not callable(source):
        raise TypeError(f"resolver must be a function, not {source!r}")

    def make() -> Resolver:
        entries = Entries()
        return Polling(lambda: Found(entries.endpoints(source())))

    # The resolver holds on to its source, so the id stays unique.
    return lambda: shared(id(source), make)
