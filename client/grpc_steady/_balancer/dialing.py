"""When a subchannel dials which of its addresses.

- Addresses are dialled in order, each with a head start over the next. The one that last worked is first.
- A failed dial is repeated after a pause that grows, and only while the channel is being called.
- A draining server gets no call at the moment that it stops, since grpcio would cancel it.
"""

import math
from collections.abc import Iterable

from grpc_steady._balancer.connection import Address, Subchannel

HEAD_START = 0.25  # RFC 8305
FIRST_REDIAL, _GROWTH = 0.05, 1.6  # a restart is often that quick; the growth is gRPC's
# The longest pause: while calls wait out an outage, later in it, and while other backends serve.
REDIAL_WHILE_CALLS_WAIT, REDIAL_IN_OUTAGE, REDIAL_WHILE_SERVING = 0.2, 2.0, 10.0
_TRIES_PAST_A_DRAIN = 3  # behind one address the next dial may reach another server
_OUTLAST_A_DRAIN = 5.0  # longer than a drain's notice and overtime
_LOOKS_IN_A_DIAL = 8  # so looking adds an eighth to its time at most, and little work
_QUICKEST_LOOK, _SLOWEST_LOOK = 0.0005, 0.05  # a handshake on loopback, and a delay that nobody notices
REDIAL_JITTER = 0.6, 1.0  # clients that lost a server together must not come back together
LIFETIME_JITTER = 0.9, 1.1  # as gRPC's servers have for their max connection age


def in_order(subchannel: Subchannel) -> Iterable[str]:
    listed, last = subchannel.endpoint.addresses, subchannel.last_address
    return dict.fromkeys((last, *listed)) if last is not None and last in listed else listed


def is_untried(subchannel: Subchannel, since: float = -math.inf) -> bool:
    """Whether one of its addresses has not failed: ever, or `since` then."""
    known = subchannel.addresses
    return any(
        (address := known.get(name)) is None or not address.failures or address.failed_at < since
        for name in subchannel.endpoint.addresses
    )


def is_promising(subchannel: Subchannel, now: float) -> bool:
    """It works, or is likely to in a moment."""
    if subchannel.connection is not None:
        return subchannel.connection.trusted
    known = subchannel.addresses
    return any(
        (address := known.get(name)) is None
        or not (address.failures or (address.dial and now >= address.dial.dialed_at + HEAD_START))
        for name in subchannel.endpoint.addresses
    )


def redial_at(address: Address, first: float, longest: float, *, serving: bool) -> float:
    if not address.failures:
        return -math.inf
    if address.refused_on and serving:
        return max(address.failed_at, address.stops_by) + _OUTLAST_A_DRAIN
    if address.refused_on and address.refusals >= _TRIES_PAST_A_DRAIN:
        return address.failed_at + _OUTLAST_A_DRAIN
    return address.failed_at + min(first * _GROWTH ** min(address.failures - 1, 50), longest) * address.jitter


def poll_after(age: float) -> float:
    """When to look again at a dial of this age."""
    return min(max(age / _LOOKS_IN_A_DIAL, _QUICKEST_LOOK), _SLOWEST_LOOK)
