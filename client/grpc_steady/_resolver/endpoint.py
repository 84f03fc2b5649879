"""What a resolver knows about one backend."""

from collections.abc import Iterable
from dataclasses import dataclass

from grpc_steady._policy import checks

MAX_ENDPOINTS = 100_000
"""A longer answer is refused: no fleet has one, and a source gone wrong must not fill the memory."""

MAX_ADDRESSES = 16  # for one server: each gets a head start of 250 ms, so later ones would have no turn
MAX_NUMBER = 2**32 - 1  # as in xDS


@dataclass(frozen=True, slots=True, init=False)
class Endpoint:
    """One backend. Its `addresses` are tried in order, and the first that connects is kept (gRFC A61)."""

    addresses: tuple[str, ...]
    """Each is "host:port". One string stands for a list of one."""
    weight: int
    """Its share of calls, relative to the others of its priority."""
    priority: int
    """A higher number is used only while no endpoint with a lower one works."""
    zone: str | None
    draining: bool
    """It is leaving. Its connections stay open, and take new calls only while no other is ready."""

    def __init__(
        self,
        addresses: str | Iterable[str],
        weight: int = 1,
        priority: int = 0,
        zone: str | None = None,
        draining: bool = False,
    ) -> None:
        checks.instance("Endpoint.addresses", addresses, str, Iterable)
        listed = (addresses,) if isinstance(addresses, str) else tuple(addresses)
        if not all(isinstance(address, str) for address in listed):
            raise TypeError(f'Endpoint.addresses must be "host:port" strings, not {addresses!r:.100}')
        checks.count("the number of Endpoint.addresses", len(listed))
        checks.count("Endpoint.weight", weight, most=MAX_NUMBER)
        checks.count("Endpoint.priority", priority, least=0, most=MAX_NUMBER)
        checks.instance("Endpoint.zone", zone, str, type(None))
        checks.instance("Endpoint.draining", draining, bool)
        for name, value in zip(self.__slots__, (listed, weight, priority, zone, draining), strict=True):
            object.__setattr__(self, name, value)
