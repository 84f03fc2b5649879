"""Single blocking queries for a host: in the hosts file, by the operating system, and at a DNS server."""

import socket
from typing import NamedTuple

from grpc_steady._resolver.address import family, is_ip, join_host_port
from grpc_steady._resolver.resolver import LookupFailed
from grpc_steady._resolver.uri import Nameserver

HOSTS_FILE = "/etc/hosts"
_LOOPBACK = ("::1", "127.0.0.1")


class Answer(NamedTuple):
    addresses: tuple[str, ...]
    ttl: float | None = None


def is_localhost(host: str) -> bool:
    return f".{host}".lower().removesuffix(".").endswith(".localhost")


def from_hosts_file(host: str, port: int) -> Answer:
    """As in grpcio, localhost and the names under it always have both families (RFC 6761)."""
    try:
        with open(HOSTS_FILE, encoding="utf-8-sig", errors="replace") as file:
            lines = file.read().lower().splitlines()
    except OSError:
        lines = []
    name = host.lower().removesuffix(".")
    rows = (line.partition("#")[0].split() for line in lines if name in line)
    found = [join_host_port(row[0], port) for row in rows if name in row[1:] and is_ip(row[0])]
    if is_localhost(host):
        loopback = (join_host_port(address, port) for address in _LOOPBACK)
        found += [address for address in loopback if family(address) not in map(family, found)]
        found.sort(key=family, reverse=True)  # IPv6 first, as RFC 6724 has it
    return Answer(tuple(dict.fromkeys(found)))


def from_system(host: str, port: int, only: int = socket.AF_UNSPEC) -> Answer:
    try:
        records = socket.getaddrinfo(host, port, only, socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise LookupFailed(f"DNS look-up failed: {host}: {error}") from error
    hosts = (f"{at[0]}%{at[3]}" if len(at) == 4 and at[3] else str(at[0]) for *_, at in records)
    return Answer(tuple(dict.fromkeys(join_host_port(found, port) for found in hosts)))


def from_nameserver(nameserver: Nameserver, host: str, port: int, kind: str) -> Answer:
    from grpc_steady._resolver.dns_query import query  # dnspython takes longer to load than all the rest

    answer = query(host, kind, nameserver)
    addresses = tuple(join_host_port(record.to_text(), port) for record in answer)
    return Answer(addresses, answer.chaining_result.minimum_ttl)
