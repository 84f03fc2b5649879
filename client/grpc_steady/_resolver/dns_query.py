"""One DNS query, through dnspython."""

import contextlib
import socket
import time
from typing import Any

import dns.exception
import dns.inet
import dns.message
import dns.nameserver
import dns.query
import dns.resolver

from grpc_steady._resolver.resolver import LookupFailed, NoSuchName
from grpc_steady._resolver.uri import Nameserver

# A lost datagram is soon sent again, and in all a slow server gets as long as grpcio gives it.
_RESEND_AFTER = (0.25, 0.75, 2.0, 2.0, 2.0, 4.0, 4.0)
_PATIENCE = sum(_RESEND_AFTER)


def query(name: str, kind: str, nameserver: Nameserver | None, *, edns: bool = False) -> dns.resolver.Answer:
    """Ask that server, or the system's. The answer holds at least one record."""
    try:
        resolver = dns.resolver.Resolver()
    except dns.resolver.NoResolverConfiguration as error:
        if nameserver is None:
            raise LookupFailed(f"DNS look-up failed: {name}: {error}") from error
        resolver = dns.resolver.Resolver(configure=False)
    resolver.lifetime = _PATIENCE
    if edns:  # Consul, for one, fits its answer into the datagram and does not say that it left records out
        resolver.use_edns()
    if nameserver:
        resolver.nameservers, resolver.timeout = [_PatientServer(*nameserver)], _PATIENCE
        # As written first: a server for one zone may refuse the names that search domains make.
        resolver.ndots = 0
    try:
        return resolver.resolve(name, kind, search=True)
    except dns.exception.DNSException as error:
        failure = NoSuchName if isinstance(error, dns.resolver.NXDOMAIN) else LookupFailed
        raise failure(f"DNS look-up failed: {name}: {error}") from error


class _PatientServer(dns.nameserver.Do53Nameserver):
    """Resends from the same socket, so that a late reply to an earlier datagram still counts."""

    def query(
        self,
        request: dns.message.QueryMessage,
        timeout: float,
        source: str | None,
        source_port: int,
        max_size: bool,
        *more: Any,
        **named: Any,
    ) -> dns.message.Message:
        if max_size:  # over TCP
            return super().query(request, timeout, source, source_port, max_size, *more, **named)
        with socket.socket(dns.inet.af_for_address(self.address), socket.SOCK_DGRAM) as sock:
            sock.setblocking(False)
            sock.connect(dns.inet.low_level_address_tuple((self.address, self.port)))
            for wait in _RESEND_AFTER:
                until = time.time() + wait
                with contextlib.suppress(dns.exception.Timeout):
                    dns.query.send_udp(sock, request, None, until)
                    reply: dns.message.Message = dns.query.receive_udp(
                        sock, None, until, raise_on_truncation=True, ignore_errors=True, query=request
                    )[0]
                    return reply
        raise TimeoutError("no reply")
