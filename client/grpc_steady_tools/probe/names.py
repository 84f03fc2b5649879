"""Finds a target's addresses the way the channel does, and their TTL."""

import asyncio
import concurrent.futures
import contextlib
import math

from grpc_steady._explain import Cause, cause_of_lookup_failure
from grpc_steady._resolver.address import join_host_port
from grpc_steady._resolver.background import in_background
from grpc_steady._resolver.host import Host
from grpc_steady._resolver.queries import Answer, is_localhost
from grpc_steady._resolver.resolver import LookupFailed, Resolution, Resolver, no_answer
from grpc_steady._resolver.uri import Target
from grpc_steady_tools.probe.findings import ProbeError

_TTL_TIMEOUT = 1.0  # the system has just asked, so the answer is cached or will not come


async def find_addresses(target: Target, timeout: float) -> Answer:
    if target.resolver and target.host is None:
        return await _FirstAnswer().of(target.resolver(), timeout)
    if target.addresses or target.host is None:
        return Answer(target.addresses or (target.text,))
    look_up = in_background(Host(target.host, target.port, target.nameserver).addresses)
    try:
        answer = await asyncio.wait_for(asyncio.wrap_future(look_up), timeout)
    except TimeoutError:
        raise ProbeError(Cause.DNS_FAILED, f"no answer for {target.host}") from None
    except LookupFailed as error:
        raise ProbeError(cause_of_lookup_failure(str(error)), str(error)) from None
    if answer.ttl is None and not is_localhost(target.host):
        return answer._replace(ttl=await _ttl(target.host, target.port, answer.addresses))
    return answer


class _FirstAnswer:
    """Listens to a resolver as a channel does, until it has said something."""

    def __init__(self) -> None:
        self._resolution: concurrent.futures.Future[Resolution] = concurrent.futures.Future()

    async def of(self, resolver: Resolver, timeout: float) -> Answer:
        resolver.subscribe(self._take, math.inf)
        try:
            found = await asyncio.wait_for(asyncio.wrap_future(self._resolution), timeout)
        except TimeoutError:
            raise ProbeError(Cause.DNS_FAILED, no_answer(timeout)) from None
        finally:
            resolver.unsubscribe(self._take)
        if not found.endpoints:
            reason = found.error or "no backend is listed"
            raise ProbeError(cause_of_lookup_failure(reason), reason)
        return Answer(tuple(address for endpoint in found.endpoints for address in endpoint.addresses))

    def _take(self, resolution: Resolution) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self._resolution.set_result(resolution)


async def _ttl(host: str, port: int, addresses: tuple[str, ...]) -> float | None:
    """The system's resolver gives no TTL, so ask its DNS server. A hosts file may have overruled that."""
    import dns.asyncresolver  # slow to load, and an address needs none of it
    import dns.exception

    family = "AAAA" if addresses[0].startswith("[") else "A"
    try:
        answer = await dns.asyncresolver.resolve(host, family, search=True, lifetime=_TTL_TIMEOUT)
    except dns.exception.DNSException:
        return None
    agrees = any(join_host_port(record.to_text(), port) in addresses for record in answer)
    return answer.chaining_result.minimum_ttl if agrees else None
