"""Starts the servers, proxies and callers of each run, and plays as many at once as the processors allow."""

import os
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby

from grpc_lab.clients.names import Side
from grpc_lab.fleet import backends, callers
from grpc_lab.fleet.answers import Answers
from grpc_lab.fleet.backends import Backend
from grpc_lab.fleet.callers import Caller
from grpc_lab.fleet.processes import Process
from grpc_lab.fleet.shape import Shape
from grpc_steady import Endpoint, Policy

# A call takes about a millisecond of processor time at both ends together, so this leaves cores mostly idle.
_CALLS_A_CORE = 300
_BYTES_LIKE_A_CALL = 300_000  # moving this many costs as much as a small call
_STAGGER = 0.137  # seconds between runs, whose calls would otherwise all want a processor at once
_SETTLE = 1.0  # a channel is ready with its first connection, and this is for the others
_PATIENCE = 60.0
_MOST_FILES = 65_536

type Proxy = Callable[[Shape, Sequence[str]], AbstractContextManager[Sequence[str]]]
"""Given the backends' addresses, yields the address that each caller dials."""


@dataclass(frozen=True)
class Entrant:
    """One way to bring calls to backends."""

    name: str
    side: Side
    settings: str
    policy: Policy | None = None
    """None is plain grpcio."""
    proxy: Proxy | None = None
    refit: Callable[[Sequence[Backend]], Sequence[Backend]] = list
    """What it changes about the servers."""
    effort: float = 1.0
    """Its processor time for a call, over plain grpcio's."""


@dataclass(frozen=True)
class Run:
    entrant: Entrant
    shape: Shape
    fleet: Sequence[Backend]
    case: str = ""
    zones: Sequence[str] = ()
    """The callers are in these, in turn."""
    loses: tuple[str, float] | None = None
    """A zone whose process is killed, and how many seconds into the run."""

    @property
    def effort(self) -> float:
        return self.shape.rate * (self.entrant.effort + self.shape.request_size / _BYTES_LIKE_A_CALL)

    def zone_of(self, caller: int) -> str | None:
        return self.zones[caller % len(self.zones)] if self.zones else None


def play(runs: Sequence[Run], progress: Callable[[str], None]) -> list[Answers]:
    # A fleet has a connection from every caller to every backend.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_FILES)), hard))
    answers: list[Answers] = []
    for batch in _batches(runs):
        progress(", ".join(dict.fromkeys(run.case or run.entrant.name for run in batch)))
        answers += _play_together(batch)
    return answers


def _batches(runs: Sequence[Run]) -> Iterator[list[Run]]:
    most = _CALLS_A_CORE * (os.process_cpu_count() or 1)
    batch: list[Run] = []
    for run in runs:
        if batch and sum(each.effort for each in (*batch, run)) > most:
            yield batch
            batch = []
        batch.append(run)
    if batch:
        yield batch


def _play_together(runs: Sequence[Run]) -> list[Answers]:
    with ExitStack() as resources:
        started = [_start(run, resources) for run in runs]
        for clients, _ in started:
            clients.receive(_PATIENCE)
        began = time.monotonic() + _SETTLE
        losses = []
        for run, (clients, hosts) in zip(runs, started, strict=True):
            began += _STAGGER
            for process in (*hosts.values(), clients):
                process.send(began)
            if run.loses:
                zone, after = run.loses
                losses.append((began + after, hosts[zone]))
        for moment, host in sorted(losses, key=lambda loss: loss[0]):
            time.sleep(max(0, moment - time.monotonic()))
            host.close()
        longest = max(run.shape.warm_up + run.shape.measured + run.shape.deadline for run in runs)
        return [clients.receive(longest + _PATIENCE) for clients, _ in started]


def _start(run: Run, resources: ExitStack) -> tuple[Process, dict[str | None, Process]]:
    """Return the callers' process, and the process of each zone's backends."""
    entrant, shape = run.entrant, run.shape
    hosts, endpoints = {}, []
    for zone, members in groupby(enumerate(entrant.refit(run.fleet)), lambda member: member[1].zone):
        hosts[zone] = resources.enter_context(closing(Process(backends.serve, list(members))))
        endpoints += [Endpoint((address,), zone=zone) for address in hosts[zone].receive(_PATIENCE)]
    if entrant.proxy:
        proxies = resources.enter_context(entrant.proxy(shape, [each.addresses[0] for each in endpoints]))
        clients = [Caller([Endpoint((address,))], entrant.policy) for address in proxies]
    else:
        clients = [
            Caller(endpoints, entrant.policy and replace(entrant.policy, zone=run.zone_of(number)))
            for number in range(shape.callers)
        ]
    return resources.enter_context(closing(Process(callers.call, clients, shape))), hosts
