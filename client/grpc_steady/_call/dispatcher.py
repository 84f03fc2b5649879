"""What all the calls of a channel share, behind one lock. Decide under it; do the rest outside it."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, Protocol

import grpc
from grpc import StatusCode

from grpc_steady._balancer.balancer import Balancer
from grpc_steady._balancer.connection import Connection
from grpc_steady._balancer.method import MethodStats
from grpc_steady._call.budget import Budgets
from grpc_steady._call.deadlines import current_deadline
from grpc_steady._call.gate import Gate
from grpc_steady._call.replay import ReplayMemory
from grpc_steady._call.reporter import Reporter
from grpc_steady._call.request import Binding, Metadata, affinity_key, metadata_problem
from grpc_steady._call.route import Kind, Route
from grpc_steady._call.runtime import Runtime
from grpc_steady._call.search import Fleet, greeted
from grpc_steady._policy.options import Settings
from grpc_steady._support import wire
from grpc_steady._support.grpcio_internals import READY, STATES
from grpc_steady._support.log import logger
from grpc_steady._support.status import CANNOT_SERIALIZE, EXPIRED, Pairs, Status

MAX_ROUTES = 4096  # far more methods than a program has, unless it makes names up
_LOOK_EVERY, _MOST_LOOKS = 0.0001, 50  # bounded, since a signal handler may be the one that waits

# The route, the serialized request, the metadata, the affinity key, the start and the seconds that the call
# has. Then its first connection, or the status that it ends with, or the gate that it must wait at, or None
# if it must wait for a connection. Last, that connection again if there is nothing more to decide.
type Admitted = tuple[
    Route,
    bytes | None,
    Metadata,
    bytes | None,
    float,
    float,
    Connection | Status | Gate | None,
    Connection | None,
]


class OpenCall(Protocol):
    """What a channel does to its calls."""

    route: Route

    def leave(self, connection: Connection) -> None: ...
    def hedge_off_silence(self) -> None: ...
    def abort(self, status: Status, *, cancelled: bool = False) -> bool: ...
    def orphan(self, status: Status) -> None: ...
    def when_done(self, callback: Callable[[], object]) -> bool: ...


class WaitingCall(Protocol):
    def launch(self) -> None: ...


class Dispatcher:
    """A subclass looks after the connections."""

    __slots__ = (
        "_routes", "_secure", "_turnstile", "balancer", "budgets", "calls", "closed", "fleet", "gate", "lock",
        "nonce", "now", "random", "replay_memory", "reporter", "runtime", "settings", "target", "waiting",
    )  # fmt: skip

    def __init__(
        self, target: str, settings: Settings, reporter: Reporter, random: Random, *, nonce: str, secure: bool
    ) -> None:
        self.target, self.settings, self.reporter, self.random = target, settings, reporter, random
        self.nonce, self._secure = nonce, secure
        self.closed = False
        self.budgets = Budgets(settings.policy)
        self._routes: dict[tuple[str, Kind], Route] = {}

    def start_on(self, runtime: Runtime) -> None:
        """Forget all connections and calls, without touching them."""
        # Reentrant, so that a signal handler that uses the channel cannot hang it.
        self.lock, self._turnstile = threading.RLock(), threading.RLock()
        self.runtime, self.now = runtime, runtime.now
        self.closed |= runtime.unusable is not None
        self.balancer = Balancer(self.target, self.settings, self.random)
        self.replay_memory, self.fleet = ReplayMemory(), Fleet(self.random)
        self.gate = Gate(self.settings.policy.max_calls)
        self.calls: set[OpenCall] = set()
        self.waiting: dict[WaitingCall, None] = {}  # for a connection, in order of arrival

    def wake(self, at: float = -math.inf) -> None:
        """Have the balancer advanced by then. Needs the lock."""
        raise NotImplementedError

    def read_states(self, now: float) -> None:
        """Tell the balancer how grpcio sees each connection. Needs the lock."""
        raise NotImplementedError

    def why_no_backend(self) -> str:
        """Needs the lock."""
        raise NotImplementedError

    def route(self, path: str | bytes, kind: Kind, *, strict: bool = True) -> Route:
        key = (path.decode() if isinstance(path, bytes) else path, kind)
        old = self._routes.get(key)
        if old is not None and old.settings is self.settings:
            return old
        stats = old.stats if old else MethodStats(unary=kind == "unary_unary")
        route = Route(self.settings, self.budgets, *key, stats)
        for problem, by_name in route.misfits():
            if by_name and strict and old is None:
                raise ValueError(problem)
            logger.warning("%s", problem)
        if len(self._routes) >= MAX_ROUTES:
            self._routes.clear()
        self._routes[key] = route
        return route

    def admit(
        self,
        binding: Binding,
        request: Any,
        timeout: float | None,
        metadata: Any,
        credentials: grpc.CallCredentials | None,
    ) -> Admitted:
        """Check a new call, set its time limit, and count its first attempt on a connection if one is ready.

        This is the hot path, so what is rare is only tested for.
        """
        route = binding.route
        if route.settings is not self.settings:
            route = binding.route = self.route(route.path, route.kind, strict=False)
        payload = key = None
        problem: Status | None = None
        if not route.streams_requests:
            payload = binding.serialize(request)
            if payload is None:
                problem = CANNOT_SERIALIZE
            elif len(payload) > self.replay_memory.largest_request:
                self.replay_memory.largest_request = len(payload)
        metadata = tuple(metadata) if metadata else ()  # a retry needs it again
        if metadata and problem is None:
            problem = metadata_problem(metadata)
        if credentials is not None:
            self._check_credentials(credentials)
        if route.affinity is not None and problem is None:
            key = affinity_key(route, request, metadata)
        limit, enclosing = route.default_timeout if timeout is None else timeout, current_deadline.get()
        if self.lock.locked():
            self._hold_back()
        with self.lock:
            now = self.now()
            if enclosing is not None and (timeout is None or enclosing - now < timeout):
                limit = enclosing - now
            if not limit < route.max_timeout:
                limit = route.max_timeout
            if self.closed:
                raise self.runtime.closed_error()
            if problem is not None or limit <= 0:
                return route, payload, metadata, key, now, limit, problem or EXPIRED, None
            self.budgets.calls += 1
            if route.gated and not self.gate.enter():
                return route, payload, metadata, key, now, limit, self.gate, None
            first = self.begin(route, now, limit, (), key)
        return (
            route,
            payload,
            metadata,
            key,
            now,
            limit,
            first,
            None if now < self.fleet.matters_until else first,
        )

    def _hold_back(self) -> None:
        """Wait outside the lock's queue, so that it can drain.

        A thread in that queue is handed the lock before it has the GIL, so all who come meanwhile queue too.
        Under load that never ends, and every use of the lock costs a switch of threads.
        """
        with self._turnstile:
            for _ in range(_MOST_LOOKS):
                if not self.lock.locked():
                    return
                time.sleep(_LOOK_EVERY)

    def _check_credentials(self, credentials: object) -> None:
        if not isinstance(credentials, grpc.CallCredentials):
            raise TypeError(f"credentials must be grpc.CallCredentials, not a {type(credentials).__name__}")
        self.runtime.check_call_credentials(secure=self._secure)

    def begin(
        self,
        route: Route,
        now: float,
        limit: float,
        tried: Sequence[Connection],
        key: bytes | None,
        wanted: Connection | None = None,
    ) -> Connection | None:
        """Count an attempt on a connection that grpcio has just confirmed to be ready. Needs the lock."""
        balancer = self.balancer
        if not balancer.polling:
            self.read_states(now)
        while (connection := balancer.begin(route.stats, now, limit, tried, key, wanted)) is not None:
            state = connection.channel.state(False)
            if state == READY:
                break
            balancer.end(connection, route.stats, now, now, None)
            balancer.pool.observe(connection, STATES[state], now)
        if balancer.effects.pending:
            self.wake()
        return connection

    def end(self, connection: Connection, route: Route, started: float, code: StatusCode | None) -> float:
        """Count an attempt as ended, and return the time."""
        with self.lock:
            now, balancer = self.now(), self.balancer
            balancer.end(connection, route.stats, started, now, code)
            if route.throttle is not None and code is StatusCode.OK:
                route.throttle.note_success()
            if balancer.effects.pending:
                self.wake()
        return now

    def note_greeting(self, connection: Connection, trailers: Pairs) -> None:
        """Look for a server's `Admission` in the trailers of a success. Needs the lock."""
        greeted(connection, wire.greeter_in(dict(trailers).get(wire.GREETING_TRAILER), self.nonce))
