"""Makes endpoints of a host's addresses, so that a server with both families counts once.

- A host that starts with one address of each family is one endpoint with both.
- Otherwise nothing says which addresses belong together. Each is an endpoint, and the family that was not
  there first, or IPv6 if both were, is a fallback.
- An answer that only lacks a family may have lost it on the way, and is not believed at once.
"""

from collections.abc import Sequence

from grpc_steady._resolver.address import family
from grpc_steady._resolver.endpoint import Endpoint

# The system does not say whether a family has no address or got no reply. Loss seldom lasts longer than this.
MISSED_ANSWERS = 3


class Families:
    def __init__(self) -> None:
        self._known: tuple[str, ...] = ()
        self._missed = 0
        self._pair: tuple[str, ...] = ()
        self._first = 4

    def group(self, answer: Sequence[str]) -> tuple[Endpoint, ...]:
        if not self._known and sorted(map(family, answer)) == [4, 6]:
            self._pair = tuple(answer)
        self._known = addresses = (*answer, *self._perhaps_lost(answer))
        if self._first not in map(family, addresses):
            self._first = family(addresses[0])
        pair = self._pair if set(self._pair).issubset(addresses) else ()
        singles = (
            Endpoint(address, priority=int(family(address) != self._first))
            for address in addresses
            if address not in pair
        )
        return (Endpoint(pair), *singles) if pair else tuple(singles)

    def _perhaps_lost(self, answer: Sequence[str]) -> list[str]:
        present = set(map(family, answer))
        absent = [address for address in self._known if family(address) not in present]
        self._missed = self._missed + 1 if absent else 0
        has_moved = set(self._known).isdisjoint(answer)
        return [] if has_moved or self._missed > MISSED_ANSWERS else absent
