"""The state of one channel, behind one lock. Decide under it; dial, close and call users outside it."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from random import Random
from typing import TYPE_CHECKING

from grpc import ChannelConnectivity, StatusCode

from grpc_steady._balancer.balancer import Balancer
from grpc_steady._balancer.connection import Connection
from grpc_steady._call.route import Kind, Route
from grpc_steady._channel import snapshot
from grpc_steady._channel.churn import churn
from grpc_steady._channel.dialer import Dialer
from grpc_steady._channel.runtime import Runtime
from grpc_steady._channel.upkeep import Upkeep
from grpc_steady._policy.options import Settings
from grpc_steady._resolver.destination import Destination
from grpc_steady._support.forks import fork_damage
from grpc_steady._support.grpcio_internals import READY, STATES
from grpc_steady._support.reporter import Reporter
from grpc_steady._support.status import CANCELLED, CHANNEL_CLOSED, Status, own_status

if TYPE_CHECKING:
    from grpc_steady._call.call import Call

MAX_ROUTES = 4096
_CAUSES_SHOWN = 5


class Core:
    def __init__(
        self,
        destination: Destination,
        settings: Settings,
        dialer: Dialer,
        reporter: Reporter,
        new_runtime: Callable[[], Runtime],
        random: Random | None = None,
    ) -> None:
        self.destination, self.dialer, self.reporter = destination, dialer, reporter
        self.policy = settings.policy
        self.random = random or Random()
        self.closed = False
        self.on_state: Callable[[], None] = lambda: None
        """Called when `state` may have changed."""
        self._settings, self._new_runtime = settings, new_runtime
        self._routes: dict[tuple[str, Kind], Route] = {}
        self._abandoned = False
        self.start_afresh()
        _cores.add(self)

    def start_afresh(self) -> None:
        """Forget all connections and calls, without touching them."""
        # Reentrant, so that a signal handler that uses the channel cannot hang it.
        self.lock = threading.RLock()
        self.runtime = self._new_runtime()
        self.now = self.runtime.now
        self.closed |= self.runtime.unusable is not None
        self.balancer = Balancer(self.destination.name, self._settings, self.random)
        self.calls: set[Call] = set()
        self.waiting: dict[Call, None] = {}  # for a connection, in order of arrival
        self.upkeep = Upkeep(self)
        self._outlook: object = None

    def route(self, path: str | bytes, kind: Kind) -> Route:
        key = (path.decode() if isinstance(path, bytes) else path, kind)
        route = self._routes.get(key)
        if route is None:
            if len(self._routes) >= MAX_ROUTES:
                self._routes.clear()
            route = self._routes.setdefault(key, Route(self.policy, *key))
        return route

    # Attempts.

    def pick(self, route: Route, now: float, tried: Sequence[Connection] = ()) -> Connection | None:
        """A connection that grpcio has just confirmed to be ready. Needs the lock."""
        balancer = self.balancer
        while (connection := balancer.pick(route, now, tried)) is not None:
            state = connection.link.state(False)
            if state == READY:
                break
            balancer.pool.observe(connection, STATES[state], now)
        if balancer.outbox.stirred:
            self.upkeep.stir()
        return connection

    def release(self, connection: Connection, route: Route, started: float, code: StatusCode) -> float:
        """Count an attempt as ended, and return the time."""
        with self.lock:
            now, balancer = self.now(), self.balancer
            balancer.end(connection, route, started, now, code)
            if balancer.outbox.stirred:
                self.upkeep.stir()
        return now

    def no_backend(self, code: StatusCode, problem: str, last: Status | None) -> Status:
        """The error for a call that found nothing ready. Needs the lock."""
        pool, lookup_error = self.balancer.pool, self.upkeep.addresses.error
        causes = list(
            dict.fromkeys(f"{slot.address}: {slot.error or 'not connected yet'}" for slot in pool.slots)
        )
        if len(causes) > _CAUSES_SHOWN:
            causes[_CAUSES_SHOWN:] = [f"and {len(causes) - _CAUSES_SHOWN} more"]
        if lookup_error or not causes:
            causes.append(lookup_error or "the look-up has not answered yet")
        if last is not None:
            causes.append(f"the last attempt ended {last.code.name}: {last.details}")
        return own_status(code, f"{problem}no backend for {self.destination.name}: {'; '.join(causes)}")

    def after_upkeep(self) -> None:
        """Let the calls that the pool's changes concern think again."""
        with self.lock:
            pool, ready = self.balancer.pool, self.balancer.rotation.ready
            outlook, self._outlook = self._outlook, pool.state
            changed = outlook is not self._outlook
            waiting = list(self.waiting) if ready or changed else []
            stuck = any(connection.silent for connection in (*ready, *pool.retired))
            stuck = stuck and any(connection.trusted for connection in ready)
            hedged = [call for call in self.calls if call.route.hedge] if stuck else []
            if hedged and not self.balancer.rotation.take_rescue(self.now()):
                hedged = []
            unused = self._abandoned and not self.calls and not self.closed
        for call in waiting:
            call.launch()
        for call in hedged:
            call.rescue()
        if unused:
            self.close()
        elif changed:
            self.on_state()

    # The channel.

    def state(self, try_to_connect: bool = False) -> ChannelConnectivity:
        with self.lock:
            if self.closed:
                return ChannelConnectivity.SHUTDOWN
            now, pool = self.now(), self.balancer.pool
            self.upkeep.read_links(now)
            state = pool.state
            if try_to_connect:
                pool.use(now, until_ready=True)
            if self.balancer.outbox.stirred:
                self.upkeep.stir()
            return state

    def snapshot(self) -> snapshot.Snapshot:
        with self.lock:
            state = ChannelConnectivity.SHUTDOWN if self.closed else self.balancer.pool.state
            return snapshot.take(self.balancer, self.policy, state, self.upkeep.addresses.error, self.now())

    def close(self, *, cancel: bool = False) -> None:
        """Open calls end with an error, or with `cancel` as if their callers had cancelled them."""
        with self.lock:
            if self.closed:
                return
            self.closed = True
            calls = list(self.calls)
        for call in calls:
            call.abort(CANCELLED if cancel else CHANNEL_CLOSED, cancelled=cancel)
        with self.lock:
            self.balancer.pool.close(self.now())
        self.upkeep.run()
        self.on_state()
        if self.balancer.totals.calls:
            churn.note_closed(self.destination.name, self.now())

    def abandon(self) -> None:
        """Nothing refers to the channel any more: close it once its calls have ended."""
        if not self.closed:
            self._abandoned = True
            self.runtime.call_from_finalizer(self.upkeep.run)

    def leave_behind(self, why: str) -> tuple[object, ...]:
        """Start afresh where the connections cannot be used or even closed. Return what held them."""
        held = (self.balancer, self.calls, self.runtime)
        for call in self.calls:
            call.strand(own_status(StatusCode.CANCELLED, why))
        self.random.seed()
        self.start_afresh()
        return held


_cores: weakref.WeakSet[Core] = weakref.WeakSet()
# Freeing a parent's channel would wait for threads that the child does not have.
_inherited: list[object] = []


def _restart_in_child() -> None:
    fork_damage.in_child([connection for core in _cores for connection in core.balancer.pool.everything()])
    _inherited.extend(core.leave_behind("the call belongs to the parent process") for core in _cores)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=fork_damage.before_fork, after_in_child=_restart_in_child)
