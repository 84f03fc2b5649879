"""A fleet's servers: plain grpcio, with work that holds a worker and cannot be cancelled."""

import asyncio
import heapq
import math
import struct
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import grpc

from grpc_lab.fleet.processes import Pipe
from grpc_slow.testing import Relay
from grpc_steady.server import Admission
from grpc_steady.server.aio import Admission as AioAdmission

SERVICE, METHOD = "lab.Fleet", "Work"
REQUEST = struct.Struct("dI")  # cost and key, before any padding
REPLY = struct.Struct("dI?")  # seconds worked, the backend's number, and whether its cache had the key
HIT_COST = 0.1  # of a miss

_LOOPBACK = "127.0.0.1"
_OPTIONS = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", -1)]


@dataclass(frozen=True, kw_only=True)
class Spell:
    """A time, in seconds into the run, during which a backend is slower or refuses every call."""

    start: float = 0.0
    end: float = math.inf
    slowness: float = 1.0
    refusal: grpc.StatusCode | None = None


@dataclass(frozen=True, kw_only=True)
class Backend:
    workers: tuple[float, ...]
    """For each worker, what it multiplies a call's cost by."""
    round_trip: float = 0.0
    aio: bool = False
    cache: int = 0
    """How many keys it remembers; the least recently used goes first."""
    spell: Spell = Spell()
    zone: str | None = None
    refuses_when_full: bool = False
    admission: bool = False


class _Work:
    """What both kinds of server do with a request."""

    def __init__(self, backend: Backend, number: int) -> None:
        self.began = math.inf
        self._backend, self._number = backend, number
        self._free = sorted(backend.workers)
        self._cache: OrderedDict[int, None] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def spell(self) -> Spell:
        spell = self._backend.spell
        return spell if spell.start <= time.monotonic() - self.began < spell.end else Spell()

    @contextmanager
    def worker(self, request: bytes) -> Iterator[tuple[float, bytes]]:
        """Hold the fastest free worker, and yield how long to work and what to answer."""
        cost, key = REQUEST.unpack_from(request)
        with self._lock:
            slowness = heapq.heappop(self._free)
            hit = key in self._cache
            self._cache[key] = None
            self._cache.move_to_end(key)
            if len(self._cache) > self._backend.cache:
                self._cache.popitem(last=False)
        cost *= slowness * self.spell.slowness * (HIT_COST if hit else 1)
        try:
            yield cost, REPLY.pack(cost, self._number, hit)
        finally:
            with self._lock:
                heapq.heappush(self._free, slowness)


def serve(pipe: Pipe, backends: Sequence[tuple[int, Backend]]) -> None:
    """A process: sends the addresses, is told when the run begins, and serves until it is ended."""
    asyncio.run(_serve(pipe, backends))


async def _serve(pipe: Pipe, backends: Sequence[tuple[int, Backend]]) -> None:
    works, servers, addresses = [], [], []
    for number, backend in backends:
        works.append(_Work(backend, number))
        server, port = await (_start_aio if backend.aio else _start_threads)(backend, works[-1])
        servers.append(server)
        address = f"{_LOOPBACK}:{port}"
        addresses.append(
            Relay(address, delay=backend.round_trip / 2).address if backend.round_trip else address
        )
    pipe.send(addresses)
    began = await asyncio.to_thread(pipe.recv)
    for work in works:
        work.began = began
    await asyncio.Event().wait()


def _settings(backend: Backend, handle: Any) -> dict[str, Any]:
    methods: dict[str, Any] = {METHOD: grpc.unary_unary_rpc_method_handler(handle)}
    admission = AioAdmission if backend.aio else Admission
    return {
        "interceptors": [admission(len(backend.workers))] if backend.admission else [],
        "handlers": [grpc.method_handlers_generic_handler(SERVICE, methods)],
        "options": _OPTIONS,
        "maximum_concurrent_rpcs": len(backend.workers) if backend.refuses_when_full else None,
    }


async def _start_threads(backend: Backend, work: _Work) -> tuple[object, int]:
    # An interceptor may run handlers on threads of its own, which must not add workers.
    workers = threading.Semaphore(len(backend.workers))

    def handle(request: bytes, context: grpc.ServicerContext) -> bytes:
        if refusal := work.spell.refusal:
            context.abort(refusal, "refused")
        with workers, work.worker(request) as (cost, reply):
            time.sleep(cost)
        return reply

    server = grpc.server(ThreadPoolExecutor(len(backend.workers)), **_settings(backend, handle))
    port = server.add_insecure_port(f"{_LOOPBACK}:0")
    server.start()
    return server, port


async def _start_aio(backend: Backend, work: _Work) -> tuple[object, int]:
    workers = asyncio.Semaphore(len(backend.workers))

    async def finish(request: bytes) -> bytes:
        with work.worker(request) as (cost, reply):
            await asyncio.sleep(cost)
        workers.release()
        return reply

    async def handle(request: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
        if refusal := work.spell.refusal:
            await context.abort(refusal, "refused")
        await workers.acquire()
        return await asyncio.shield(finish(request))

    server = grpc.aio.server(**_settings(backend, handle))
    port = server.add_insecure_port(f"{_LOOPBACK}:0")
    await server.start()
    return server, port
