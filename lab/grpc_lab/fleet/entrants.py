"""The ways to reach a fleet that more than one scenario compares."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from grpc_lab.clients import names
from grpc_lab.clients.client import changes
from grpc_lab.clients.names import Side
from grpc_lab.fleet import haproxy
from grpc_lab.fleet.backends import Backend
from grpc_lab.fleet.runs import Entrant
from grpc_lab.fleet.sidecars import Sidecar
from grpc_steady import Policy

ROUND_ROBIN = Entrant(names.ROUND_ROBIN, "peer", "grpc.lb_policy_name = round_robin")


def _merged(fleet: Sequence[Backend]) -> list[Backend]:
    workers = tuple(worker for backend in fleet for worker in backend.workers)
    return [replace(fleet[0], workers=workers, cache=sum(backend.cache for backend in fleet))]


ONE_QUEUE = Entrant(names.ONE_QUEUE, "variant", "one server with all the workers and caches", refit=_merged)


def steady(name: str, policy: Policy | None = None, side: Side = "ours") -> Entrant:
    policy = policy or Policy()
    return Entrant(name, side, changes(policy), policy)


def envoy(name: str, binary: str | None, sidecar: Sidecar) -> Entrant:
    settings = json.dumps(asdict(sidecar), indent=1)
    return Entrant(name, "peer", settings, proxy=partial(sidecar.running, binary or "envoy"))


def central(name: str, binary: str | None, *rules: str) -> Entrant:
    settings = "\n".join([*rules, "each server: maxconn = its workers"])
    return Entrant(name, "peer", settings, proxy=partial(haproxy.running, binary or "haproxy", rules))


def refusing(entrant: Entrant, effort: float) -> Entrant:
    """The entrant, with servers that refuse a call when every worker is taken."""
    settings = f"{entrant.settings}\nservers: maximum_concurrent_rpcs = their workers"
    return replace(entrant, settings=settings, refit=_with(refuses_when_full=True), effort=effort)


def admitted(policy: Policy | None = None) -> Entrant:
    entrant = steady(names.ADMISSION, policy)
    settings = f"{entrant.settings}\nservers: Admission(their workers)"
    return replace(entrant, settings=settings, refit=_with(admission=True), effort=2)


def _with(**settings: Any) -> Callable[[Sequence[Backend]], list[Backend]]:
    return lambda fleet: [replace(backend, **settings) for backend in fleet]
