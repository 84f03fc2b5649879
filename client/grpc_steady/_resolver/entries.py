"""Checks the list that a user's resolver gives, and looks up the host names in it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from grpc_steady._resolver.address import is_ip, join_host_port, split_host_port
from grpc_steady._resolver.endpoint import MAX_ADDRESSES, MAX_ENDPOINTS, MAX_NUMBER, Endpoint
from grpc_steady._resolver.host import Host
from grpc_steady._resolver.resolver import LookupFailed

type Entry = str | Endpoint


class Entries:
    """Remembers the last list, so that an entry that stays costs little, and a host keeps its endpoints."""

    def __init__(self) -> None:
        self._known: dict[Entry, _Checked] = {}

    def endpoints(self, entries: Iterable[Entry]) -> tuple[Endpoint, ...]:
        if isinstance(entries, str | bytes | Endpoint) or not isinstance(entries, Iterable):
            given = "one string" if isinstance(entries, str) else f"{entries!r:.100}"
            raise LookupFailed(
                f'the resolver must give a list of "host:port" strings or Endpoints, not {given}'
            )
        listed = list(islice(entries, MAX_ENDPOINTS + 1))
        if len(listed) > MAX_ENDPOINTS:
            raise LookupFailed(f"the resolver gave more than {MAX_ENDPOINTS} addresses")
        for entry in listed:
            if not isinstance(entry, str | Endpoint):
                raise LookupFailed(
                    f'the resolver gave {entry!r:.100}, which is not "host:port" or an Endpoint'
                )
        self._known = known = {entry: self._known.get(entry) or _Checked(entry) for entry in listed}
        found: dict[tuple[str, ...], Endpoint] = {}
        failure = LookupFailed("the resolver gave no address")
        for checked in known.values():
            try:
                for endpoint in checked.endpoints():
                    found.setdefault(endpoint.addresses, endpoint)
            except LookupFailed as error:
                failure = error
        if not found:
            raise failure
        return tuple(found.values())


class _Checked:
    def __init__(self, entry: Entry) -> None:
        self._entry = Endpoint(entry) if isinstance(entry, str) else entry
        if len(self._entry.addresses) > MAX_ADDRESSES:
            raise LookupFailed(f"the resolver gave an Endpoint with more than {MAX_ADDRESSES} addresses")
        self._places = [_place(address) for address in self._entry.addresses]
        self._has_names = any(isinstance(place, Host) for place in self._places)
        self._last: tuple[Endpoint, ...] = ()

    def endpoints(self) -> tuple[Endpoint, ...]:
        """A name that fails to resolve keeps what it had."""
        if self._has_names or not self._last:
            try:
                self._last = self._resolve()
            except LookupFailed:
                if not self._last:
                    raise
        return self._last

    def _resolve(self) -> tuple[Endpoint, ...]:
        entry = self._entry
        match self._places:
            case [Host() as host]:  # a name alone may stand for several backends
                return tuple(
                    replace(
                        entry,
                        addresses=found.addresses,
                        priority=min(entry.priority + found.priority, MAX_NUMBER),
                    )
                    for found in host.look_up().endpoints
                )
        return (replace(entry, addresses=tuple(dict.fromkeys(self._addresses()))[:MAX_ADDRESSES]),)

    def _addresses(self) -> Iterator[str]:
        for place in self._places:
            yield from sorted(place.addresses().addresses) if isinstance(place, Host) else [place]


def _place(address: str) -> str | Host:
    try:
        host, port = split_host_port(address.strip())
    except ValueError as error:
        raise LookupFailed(f"the resolver gave {address!r:.100}: {error}") from error
    return join_host_port(host, port) if is_ip(host) else Host(host, port)
