"""The order in which a channel wants its endpoints. It connects to the first few that work."""

from collections.abc import Sequence
from hashlib import blake2b
from itertools import chain, groupby, zip_longest
from operator import attrgetter

from grpc_steady._policy.policy import Policy
from grpc_steady._resolver.endpoint import Endpoint

# How far down the list a channel looks for live endpoints, in multiples of `max_addresses`.
_DEPTH = 64


def rank(endpoints: Sequence[Endpoint], policy: Policy, seed: int) -> list[Endpoint]:
    """By priority, and then by rendezvous hashing: one that comes or goes does not move the others."""
    ranked = [endpoint for endpoint in endpoints if not endpoint.draining] or list(endpoints)
    first = policy.balance == "first"
    if policy.shuffle_addresses or not first:
        salt = seed.to_bytes(8)
        ranked.sort(
            key=lambda endpoint: blake2b(endpoint.addresses[0].encode(), salt=salt, digest_size=8).digest()
        )
    ranked.sort(key=attrgetter("priority"))
    if policy.zone is not None:
        levels = groupby(ranked, attrgetter("priority"))
        ranked = [each for _, level in levels for each in _zone_first(list(level), policy.zone, first)]
    if size := subset_size(policy):
        del ranked[_DEPTH * size :]
    if first and ranked:
        # gRFC A61: pick_first is one subchannel with all the addresses.
        return [Endpoint(tuple(dict.fromkeys(chain.from_iterable(each.addresses for each in ranked))))]
    return ranked


def subset_size(policy: Policy) -> int | None:
    """Processes can agree on a key's backend only if each may reach all of them."""
    return None if has_affinity(policy) else policy.max_addresses


def has_affinity(policy: Policy) -> bool:
    return any(method.given().get("affinity") for method in policy.methods.values())


def _zone_first(level: list[Endpoint], zone: str, first: bool) -> list[Endpoint]:
    near = [endpoint for endpoint in level if endpoint.zone == zone]
    far = [endpoint for endpoint in level if endpoint.zone != zone]
    # In turns, so that a subset has somewhere to spill over to.
    return near + far if first else [each for pair in zip_longest(near, far) for each in pair if each]
