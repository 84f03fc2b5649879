"""Keeps a channel's pool supplied by its resolver, for as long as the pool is active."""

from collections import deque
from collections.abc import Callable

from grpc_steady._balancer.balancer import Balancer
from grpc_steady._resolver.destination import Destination
from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.resolver import Change, Resolution, Resolver
from grpc_steady.events import Lookup

_BACKLOG = 16  # each resolution is whole, so a channel that falls behind can skip some


class EndpointFeed:
    def __init__(self, destination: Destination, balancer: Balancer, wake: Callable[[], None]) -> None:
        self.error: str | None = None
        self._destination, self._wake = destination, wake
        self._pool, self._effects = balancer.pool, balancer.effects
        self._resolver: Resolver | None = None
        self._refresh: float | None = None
        self._inbox: deque[Resolution] = deque(maxlen=_BACKLOG)
        self._endpoints: tuple[Endpoint, ...] = ()
        self._addresses: dict[str, None] = {}

    def take_in(self) -> None:
        """Give the pool what has come. Needs the channel's lock."""
        while self._inbox:
            resolution = self._inbox.popleft()
            if self._pool.active:
                self._accept(resolution)

    def follow(self, refresh: float | None) -> None:
        """Subscribe, or with None unsubscribe. Needs the channel's lock."""
        if refresh == self._refresh:
            return
        resolver = self._resolver = self._resolver or self._destination.resolver()
        if refresh is None:
            resolver.unsubscribe(self._listen)
        else:
            resolver.subscribe(self._listen, refresh)
        self._refresh = refresh

    def look_again(self) -> None:
        if self._resolver is not None and self._refresh is not None:
            self._resolver.look_again()

    def _listen(self, resolution: Resolution) -> None:
        self._inbox.append(resolution)
        self._wake()

    def _accept(self, resolution: Resolution) -> None:
        self._pool.set_endpoints(resolution.endpoints, resolution.change)
        self._pool.resolved, self.error = True, resolution.error
        if self._destination.fixed:
            return
        change = resolution.change
        if change is None or change.since is not self._endpoints:
            change = Change(self._endpoints, self._endpoints, resolution.endpoints)
        before, after, self._endpoints = _listed(change.removed), _listed(change.added), resolution.endpoints
        for address in before:
            del self._addresses[address]
        self._addresses |= after
        self._effects.announce(
            Lookup(
                target=self._effects.target,
                addresses=tuple(self._addresses),
                added=tuple(sorted(after.keys() - before)),
                removed=tuple(sorted(before.keys() - after)),
                duration=resolution.duration,
                error=resolution.error,
            )
        )


def _listed(endpoints: tuple[Endpoint, ...]) -> dict[str, None]:
    return dict.fromkeys(name for each in endpoints if not each.draining for name in each.addresses)
