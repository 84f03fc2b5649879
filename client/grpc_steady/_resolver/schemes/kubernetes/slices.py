"""From a Service's EndpointSlices to endpoints, by kube-proxy's rules and without I/O.

- A ready pod is used. One that is terminating and still serves is draining. Any other is left out.
- A pod can be in two slices for a while, and counts once.
- A dual-stack Service lists each pod once for each family. The cluster's second family is a fallback.
- Zone hints replace the pods' own zones, but only while every ready pod has one.

A change reads only its own slice, and leaves the other endpoints the same objects.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from grpc_steady._resolver.address import join_host_port, port_number
from grpc_steady._resolver.endpoint import MAX_ENDPOINTS, Endpoint
from grpc_steady._resolver.resolver import Change, LookupFailed, Resolution

type Json = dict[str, Any]

_PORTS_SHOWN = 8  # an error stays one readable line


class Service(NamedTuple):
    name: str
    namespace: str | None
    """None is the pod's own."""
    port: str | int | None
    """The name of a port of the Service, the number of a port of its pods, or None if it has just one."""


class _Member(NamedTuple):
    plain: Endpoint
    hinted: Endpoint
    lacks_hint: bool


class _Slice(NamedTuple):
    members: dict[str, _Member]
    other_ports: list[str] | None = None
    """What it offers, if it has pods and lacks the port that is wanted."""


class Slices:
    def __init__(self, service: Service, first_family: str) -> None:
        self._service, self._first_family = service, first_family
        self._slices: dict[str, _Slice] = {}
        self._listings: dict[str, dict[str, _Member]] = {}  # by address, then by slice
        self._plain: dict[str, Endpoint] = {}
        self._hinted: dict[str, Endpoint] = {}
        self._lacking_hints: set[str] = set()
        self._shown, self._endpoints = self._hinted, tuple[Endpoint, ...]()
        # What the last resolution had at each changed address.
        self._replaced: dict[str, Endpoint | None] = {}

    def put(self, data: Json) -> None:
        name, new = data["metadata"]["name"], self._read(data)
        self._replace(name, new.members)
        self._slices[name] = new
        if max(len(self._listings), len(self._slices)) > MAX_ENDPOINTS:
            raise LookupFailed(f"{self._title} has more than {MAX_ENDPOINTS} endpoints")

    def delete(self, data: Json) -> None:
        self._replace(data["metadata"]["name"], {})
        self._slices.pop(data["metadata"]["name"], None)

    def resolution(self) -> Resolution:
        shown, change = self._plain if self._lacking_hints else self._hinted, None
        if shown is self._shown:
            added = tuple(filter(None, map(shown.get, self._replaced)))
            change = Change(self._endpoints, tuple(filter(None, self._replaced.values())), added)
        if self._replaced:
            self._shown, self._endpoints, self._replaced = shown, tuple(shown.values()), {}
        return Resolution(self._endpoints, self._problem(), change=change)

    def _problem(self) -> str | None:
        """Why there is no endpoint."""
        if self._plain:
            return None
        if not self._slices:
            return f"{self._title} does not exist, or has no EndpointSlice"
        offers = [each.other_ports for each in self._slices.values() if each.other_ports is not None]
        if not offers:
            return f"{self._title} has no ready pod"
        ports = list(dict.fromkeys(port for offer in offers for port in offer))[:_PORTS_SHOWN]
        if not ports:
            return f"{self._title} lists no port: end the target with the pods' port number"
        lack = "more than one port" if self._service.port is None else f"no port {self._service.port}"
        return f"{self._title} has {lack}: end the target with a name or a number of {', '.join(ports)}"

    @property
    def _title(self) -> str:
        return f"the Service {self._service.name} in the namespace {self._service.namespace}"

    def _replace(self, name: str, members: dict[str, _Member]) -> None:
        before = self._slices[name].members if name in self._slices else {}
        for address in before.keys() - members.keys():
            del self._listings[address][name]
            self._settle(address)
        for address, member in members.items():
            if before.get(address) != member:
                self._listings.setdefault(address, {})[name] = member
                self._settle(address)

    def _settle(self, address: str) -> None:
        self._replaced.setdefault(address, self._shown.get(address))
        self._lacking_hints.discard(address)
        if not self._listings[address]:
            del self._listings[address], self._plain[address], self._hinted[address]
            return
        # A new pod may have the address of one that is going.
        member = min(self._listings[address].values(), key=lambda member: member.plain.draining)
        self._plain[address], self._hinted[address] = member.plain, member.hinted
        if member.lacks_hint:
            self._lacking_hints.add(address)

    def _read(self, data: Json) -> _Slice:
        ports = [
            each
            for each in data.get("ports") or ()
            if each.get("port") and each.get("protocol", "TCP") == "TCP"
        ]
        port, family = self._choose(ports), data["addressType"]
        entries = data.get("endpoints") or () if family in ("IPv4", "IPv6") else ()
        if port is None:
            offer = [
                f"{each['name']} ({each['port']})" if each.get("name") else str(each["port"])
                for each in ports
            ]
            return _Slice({}, offer if entries else None)
        members = (_member(entry, port, priority=int(family != self._first_family)) for entry in entries)
        # Of two with one address, the one that is not draining comes last, and stays.
        listed = sorted(filter(None, members), key=lambda member: not member.plain.draining)
        return _Slice({member.plain.addresses[0]: member for member in listed})

    def _choose(self, ports: list[Json]) -> int | None:
        wanted = self._service.port
        if isinstance(wanted, int) and not ports:  # a headless Service need not list any
            return wanted
        fitting = [each["port"] for each in ports if wanted in (None, each.get("name"), each["port"])]
        return port_number(str(fitting[0])) if len(set(fitting)) == 1 else None


def _member(entry: Json, port: int, priority: int) -> _Member | None:
    conditions = entry.get("conditions") or {}
    # What is not stated is true of `ready` and `serving`, and false of `terminating`.
    is_ready, is_serving = conditions.get("ready") is not False, conditions.get("serving") is not False
    is_terminating = conditions.get("terminating") is True
    if not (is_ready or (is_serving and is_terminating)):
        return None
    zone, address = entry.get("zone"), join_host_port(str(entry["addresses"][0]), port)
    plain = Endpoint(address, priority=priority, zone=zone, draining=is_terminating)
    hints = [hint["name"] for hint in (entry.get("hints") or {}).get("forZones") or ()]
    hinted = plain if not hints or zone in hints else replace(plain, zone=hints[0])
    return _Member(plain, hinted, lacks_hint=not hints and not is_terminating)
