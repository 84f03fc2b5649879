"""The blocking look-ups: by the operating system, by a given DNS server, and by the user's function."""

import socket
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from grpc_steady._resolver.target import is_ip, join_host_port, split_host_port

Resolver = Callable[[], Iterable[str]]

MAX_ADDRESSES = 100_000

# A lost datagram is soon sent again, and a slow server still gets its turn.
_TIMEOUTS = (0.25, 1.0, 3.0)


class Answer(NamedTuple):
    addresses: tuple[str, ...]
    ttl: float | None = None


class LookupFailed(Exception):
    """A look-up gave no address. The message says why."""


def ask_system(host: str, port: int) -> Answer:
    try:
        records = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise LookupFailed(f"DNS look-up failed: {host}: {error}") from error
    hosts = (f"{at[0]}%{at[3]}" if len(at) == 4 and at[3] else str(at[0]) for *_, at in records)
    return Answer(tuple(dict.fromkeys(join_host_port(found, port) for found in hosts)))


def ask_nameserver(nameserver: tuple[str, int], host: str, port: int) -> Answer:
    """Ask for both families. As in grpcio, one that answers is enough."""
    import dns.exception  # loading dnspython takes longer than loading all the rest
    import dns.resolver

    resolver = dns.resolver.Resolver(configure=False)
    resolver.port, resolver.nameservers = nameserver[1], [nameserver[0]]
    addresses: list[str] = []
    ttls, errors = [], []
    for family in ("A", "AAAA"):
        # Addresses in hand are not held up for long by a server that drops the other family's queries.
        for timeout in _TIMEOUTS[:2] if addresses else _TIMEOUTS:
            resolver.timeout = resolver.lifetime = timeout
            try:
                answer = resolver.resolve(host, family, search=False)
            except dns.exception.DNSException as error:
                errors.append(error)
                if isinstance(error, dns.exception.Timeout):
                    continue
            else:
                addresses += (join_host_port(record.to_text(), port) for record in answer)
                ttls.append(answer.chaining_result.minimum_ttl)
            break
        if errors and isinstance(errors[-1], dns.resolver.NXDOMAIN):
            break
    if not addresses:
        raise LookupFailed(f"DNS look-up failed: {host}: {errors[0]}")
    return Answer(tuple(addresses), min(ttls))


def ask_function(resolver: Resolver) -> Answer:
    """Host names in the function's answer go through the operating system."""
    entries = resolver()
    if isinstance(entries, str):
        raise LookupFailed('the resolver must return a list of "host:port" strings, not one string')
    listed = list(islice(entries, MAX_ADDRESSES + 1))
    if len(listed) > MAX_ADDRESSES:
        raise LookupFailed(f"the resolver returned more than {MAX_ADDRESSES} addresses")
    addresses: list[str] = []
    failure = LookupFailed("the resolver returned no address")
    for entry in listed:
        try:
            host, port = split_host_port(entry.strip())
        except (AttributeError, TypeError, ValueError) as error:
            raise LookupFailed(f'the resolver returned {entry!r:.100}, which is not "host:port"') from error
        try:
            addresses += [join_host_port(host, port)] if is_ip(host) else ask_system(host, port).addresses
        except LookupFailed as error:
            failure = error
    if not addresses:
        raise failure
    return Answer(tuple(dict.fromkeys(addresses)))
