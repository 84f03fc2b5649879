"""Keeps one channel's pool supplied with addresses."""

import math
from collections.abc import Callable
from random import Random

from grpc import ChannelConnectivity

from grpc_steady._balancer.balancer import Balancer
from grpc_steady._policy.checks import seconds_or_never
from grpc_steady._policy.policy import Policy
from grpc_steady._resolver.destination import Destination
from grpc_steady._resolver.refresh import subset
from grpc_steady._resolver.resolver import Resolution, Resolver
from grpc_steady.events import Lookup

# When none of a subset can be reached the next one is tried, at growing intervals.
_FIRST_MOVE, _SLOWEST_MOVE = 0.25, 10.0


class AddressFeed:
    def __init__(
        self,
        destination: Destination,
        policy: Policy,
        balancer: Balancer,
        random: Random,
        wake: Callable[[], None],
    ) -> None:
        self.error: str | None = None
        self._destination, self._policy, self._wake = destination, policy, wake
        self._pool, self._outbox = balancer.pool, balancer.outbox
        self._refresh = seconds_or_never(policy.dns_refresh)
        self._seed = random.randbytes(8)
        self._resolver: Resolver | None = None
        self._subscribed, self._hinted_at = False, -math.inf
        self._inbox: list[Resolution] = []
        self._addresses: tuple[str, ...] = ()
        self._skipped = 0
        self._move_on_at, self._move_on_after = -math.inf, _FIRST_MOVE

    def take_in(self, now: float) -> None:
        """Give the pool what has come in."""
        if not self._pool.active:
            return
        if not self._subscribed:
            self._resolver, self._subscribed = self._resolver or self._destination.resolver(), True
            self._resolver.subscribe(self._listen, self._refresh)
        while self._inbox:
            self._accept(self._inbox.pop(0))
        if not self._has_spares:
            return
        if self._pool.state is ChannelConnectivity.READY:
            self._move_on_after = _FIRST_MOVE
        elif self._pool.state is ChannelConnectivity.TRANSIENT_FAILURE and now >= self._move_on_at:
            self._skipped += self._policy.max_addresses or 0
            self._move_on_at = now + self._move_on_after
            self._move_on_after = min(2 * self._move_on_after, _SLOWEST_MOVE)
            self._supply(self._addresses)

    @property
    def _has_spares(self) -> bool:
        return len(self._addresses) > (self._policy.max_addresses or math.inf)

    def _listen(self, resolution: Resolution) -> None:
        self._inbox.append(resolution)
        self._wake()

    def poll(self) -> float:
        if self._resolver is not None and self._subscribed:
            if not self._pool.active:
                self._subscribed = False
                self._resolver.unsubscribe(self._listen)
            elif self._outbox.trouble_at > self._hinted_at:
                self._hinted_at = self._outbox.trouble_at
                self._resolver.look_again()
        return math.inf

    def _accept(self, resolution: Resolution) -> None:
        addresses = tuple(address for each in resolution.endpoints for address in each.addresses)
        before, after = set(self._addresses), set(addresses)
        self._supply(addresses)
        self._pool.resolving, self.error = False, resolution.error
        if not self._destination.fixed:
            self._outbox.events.append(
                Lookup(
                    target=self._outbox.target,
                    addresses=addresses,
                    added=tuple(sorted(after - before)),
                    removed=tuple(sorted(before - after)),
                    duration=resolution.duration,
                    error=resolution.error,
                )
            )

    def _supply(self, addresses: tuple[str, ...]) -> None:
        self._addresses, policy = addresses, self._policy
        in_order = policy.balance == "first" and not policy.shuffle_addresses
        skip = self._skipped if self._has_spares else 0
        self._pool.set_addresses(
            subset(addresses, policy.max_addresses, self._seed, in_order=in_order, skip=skip)
        )
