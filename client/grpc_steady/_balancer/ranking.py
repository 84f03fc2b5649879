"""The order in which a channel wants its endpoints. It connects to the first few that work."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import chain, islice, zip_longest
from operator import itemgetter

from grpc_steady._policy.policy import Policy
from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.resolver import Change

# How far down the list a channel looks for live endpoints, in multiples of `max_addresses`.
_DEPTH = 64

type _Line = list[tuple[bytes, Endpoint]]

_SCORE = itemgetter(0)


class Ranking:
    """By priority, and then by rendezvous hashing: one that comes or goes does not move the others."""

    def __init__(self, policy: Policy, seed: int) -> None:
        self.endpoints: Sequence[Endpoint] = ()
        self.ranked: list[Endpoint] = []
        self.draining: set[tuple[str, ...]] = set()
        self._zone, self._salt, self._first = policy.zone, seed.to_bytes(8), policy.balance == "first"
        self._shuffled = policy.shuffle_addresses or not self._first
        self._depth = (size := subset_size(policy)) and _DEPTH * size
        # For each (draining, priority): those in the channel's zone, and the others.
        self._levels: dict[tuple[bool, int], tuple[_Line, _Line]] = {}

    def update(self, endpoints: Sequence[Endpoint], change: Change | None = None) -> None:
        """With a `change` that starts from the last list, the work does not grow with the list."""
        if change and change.since is self.endpoints and self._shuffled:
            for endpoint in change.removed:
                line = self._line(endpoint)
                entry = self._entry(endpoint)
                del line[line.index(entry, bisect_left(line, entry[0], key=_SCORE))]
                self.draining.discard(endpoint.addresses)
            for endpoint in change.added:
                insort(self._line(endpoint), self._entry(endpoint), key=_SCORE)
            self.draining.update(each.addresses for each in change.added if each.draining)
        elif endpoints is not self.endpoints:
            self._levels, self.draining = {}, {each.addresses for each in endpoints if each.draining}
            for entry in sorted(map(self._entry, endpoints), key=_SCORE):
                self._line(entry[1]).append(entry)
        self.endpoints, self.ranked = endpoints, list(islice(self._in_order(), self._depth))
        if self._first and self.ranked:
            # gRFC A61: pick_first is one subchannel with all the addresses.
            addresses = chain.from_iterable(each.addresses for each in self.ranked)
            self.ranked = [Endpoint(dict.fromkeys(addresses))]

    def _entry(self, endpoint: Endpoint) -> tuple[bytes, Endpoint]:
        if not self._shuffled:
            return b"", endpoint
        return blake2b(endpoint.addresses[0].encode(), salt=self._salt, digest_size=8).digest(), endpoint

    def _line(self, endpoint: Endpoint) -> _Line:
        level = self._levels.setdefault((endpoint.draining, endpoint.priority), ([], []))
        return level[self._zone is not None and endpoint.zone != self._zone]

    def _in_order(self) -> Iterator[Endpoint]:
        """Draining endpoints count only if there are no others."""
        filled = sorted(key for key, lines in self._levels.items() if any(lines))
        levels = (self._levels[key] for key in filled if key[0] == filled[0][0])
        # In turns, so that a subset has somewhere to spill over to.
        turns = (level if self._first else zip_longest(*level) for level in levels)
        return map(itemgetter(1), filter(None, chain.from_iterable(chain.from_iterable(turns))))


def subset_size(policy: Policy) -> int | None:
    """Processes can agree on a key's backend only if each may reach all of them."""
    return None if has_affinity(policy) else policy.max_addresses


def has_affinity(policy: Policy) -> bool:
    return any(method.given().get("affinity") for method in policy.methods.values())
