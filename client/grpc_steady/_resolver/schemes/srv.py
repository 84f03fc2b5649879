"""`srv:///_grpc._tcp.orders.example` and `srv://server/...`: a name's SRV records (RFC 2782)."""

import re
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import batched

import dns.name
import dns.rdatatype
import dns.resolver

from grpc_steady._resolver.address import is_name, join_host_port, split_host_port
from grpc_steady._resolver.background import in_background
from grpc_steady._resolver.dns_query import query
from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.families import Families
from grpc_steady._resolver.host import Host
from grpc_steady._resolver.polling import Found, Polling
from grpc_steady._resolver.resolver import LookupFailed, NoSuchName, Resolver, describe, shared
from grpc_steady._resolver.uri import Nameserver, Target, Uri

_FORM = "_service._tcp.name"
# Each host that the answer gives no address for costs two more queries at every look-up.
MAX_HOSTS_TO_ASK = 512
# A few at a time: quick enough, and no flood for the DNS server.
_ASKED_AT_ONCE = 16
# Weight 0 means "hardly ever, if others have more". It counts as 1, and the others are multiplied by this.
_WEIGHT_SCALE = 100


def parse(uri: Uri) -> Target:
    name, nameserver = uri.name(_FORM, may_name_server=True), uri.nameserver()
    if not is_name(name):
        raise ValueError(f"expected {_FORM} with no port, which the records give")
    # As in RFC 6125, the certificate names the domain, and never a host that DNS supplied.
    domain = re.sub(r"^_[^.]+\._[^.]+\.(?=.)", "", name)

    def resolver() -> Resolver:
        key = (name.lower(), nameserver)
        return shared((uri.scheme, key), lambda: Polling(Service(*key).look_up, may_be_partial=True))

    return Target(text=uri.text, resolver=resolver, authority=domain)


class Service:
    def __init__(self, name: str, nameserver: Nameserver | None) -> None:
        self._name, self._nameserver = name, nameserver
        self._hosts: dict[dns.name.Name, _KnownHost] = {}

    def look_up(self) -> Found:
        answer = query(self._name, "SRV", self._nameserver, edns=True)
        records = [record for record in answer if record.target != dns.name.root and record.port]
        if not records:
            raise LookupFailed(f"the SRV records of {self._name} say that there is no such service")
        self._hosts = hosts = {
            record.target: self._hosts.get(record.target) or _KnownHost(record.target, self._nameserver)
            for record in records
        }
        errors = _find_addresses(hosts, answer)
        has_weights = {record.priority for record in records if record.weight}
        endpoints: dict[tuple[str, ...], Endpoint] = {}
        for record in sorted(records, key=lambda record: record.priority):
            weight = (record.weight if record.priority in has_weights else 1) * _WEIGHT_SCALE
            for endpoint in hosts[record.target].endpoints(record.port, record.priority, weight):
                endpoints.setdefault(endpoint.addresses, endpoint)
        if not endpoints:
            raise LookupFailed(errors[0])
        ttls = (host.ttl for host in hosts.values() if host.ttl is not None)
        ttl = min([answer.chaining_result.minimum_ttl, *ttls])
        return Found(tuple(endpoints.values()), ttl, errors[0] if errors else None)


class _KnownHost:
    """Its addresses carry a stand-in port, since several records may name one host."""

    _PORT = 1

    def __init__(self, name: dns.name.Name, nameserver: Nameserver | None) -> None:
        self.ttl: float | None = None
        self._host = Host(name.to_text(), self._PORT, nameserver)
        self._families = Families()
        self._servers: tuple[Endpoint, ...] = ()

    def take(self, addresses: list[str], ttl: float) -> None:
        self._servers = self._families.group([join_host_port(address, self._PORT) for address in addresses])
        self.ttl = ttl

    def ask(self) -> None:
        """A failure keeps the last addresses, unless the name is gone."""
        try:
            addresses, self.ttl = self._host.addresses()
        except NoSuchName:
            self._servers = ()
            raise
        self._servers = self._families.group(addresses)

    def endpoints(self, port: int, priority: int, weight: int) -> list[Endpoint]:
        """The record's weight is shared among the host's servers. Its fallbacks precede the next priority."""
        share = max(weight // max(sum(not server.priority for server in self._servers), 1), 1)
        at_port = partial(_with_port, port)
        return [
            replace(
                server,
                addresses=tuple(map(at_port, server.addresses)),
                weight=share,
                priority=2 * priority + server.priority,
            )
            for server in self._servers
        ]


def _with_port(port: int, address: str) -> str:
    return join_host_port(split_host_port(address)[0], port)


def _find_addresses(hosts: dict[dns.name.Name, _KnownHost], answer: dns.resolver.Answer) -> list[str]:
    """Take those that came with the answer, and ask for the others. Return what went wrong."""
    given: dict[dns.name.Name, list[str]] = {}
    ttls: dict[dns.name.Name, int] = {}
    for records in answer.response.additional:
        if records.rdtype in (dns.rdatatype.A, dns.rdatatype.AAAA) and records.name in hosts:
            given.setdefault(records.name, []).extend(record.to_text() for record in records)
            ttls[records.name] = min(records.ttl, ttls.get(records.name, records.ttl))
    for name, addresses in given.items():
        hosts[name].take(addresses, ttls[name])
    to_ask = [host for name, host in hosts.items() if name not in given]
    if len(to_ask) > MAX_HOSTS_TO_ASK:
        raise LookupFailed(f"the SRV records name more than {MAX_HOSTS_TO_ASK} hosts without their addresses")
    errors = []
    for batch in batched(to_ask, _ASKED_AT_ONCE, strict=False):
        asked: list[Future[None]] = [in_background(host.ask) for host in batch]
        errors += [describe(failure) for each in asked if (failure := each.exception())]
    return errors
