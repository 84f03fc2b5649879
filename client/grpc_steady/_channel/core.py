"""A channel, apart from the interface that it is called through."""

import math
import os
import weakref
from collections.abc import Callable, Collection
from random import Random

from grpc import ChannelConnectivity, StatusCode

from grpc_steady._balancer.connection import Silence
from grpc_steady._call.budget import Budgets
from grpc_steady._call.dispatcher import Dispatcher
from grpc_steady._call.reporter import Reporter
from grpc_steady._call.runtime import Runtime
from grpc_steady._channel import snapshot
from grpc_steady._channel.dialer import Dialer
from grpc_steady._channel.maintenance import Maintenance
from grpc_steady._policy.options import Settings
from grpc_steady._resolver.destination import Destination
from grpc_steady._support.forks import fork_damage
from grpc_steady._support.grpcio_check import check_grpcio
from grpc_steady._support.status import CANCELLED, CHANNEL_CLOSED, own_status
from grpc_steady.events import Outage, Recovery

_CAUSES_SHOWN = 5  # an error stays one readable line


class Core(Dispatcher):
    def __init__(
        self,
        destination: Destination,
        settings: Settings,
        dialer: Dialer,
        reporter: Reporter,
        new_runtime: Callable[[], Runtime],
        random: Random | None = None,
    ) -> None:
        check_grpcio()
        super().__init__(
            destination.name, settings, reporter, random or Random(), nonce=dialer.nonce, secure=dialer.secure
        )
        self.destination, self.dialer = destination, dialer
        self.on_state: Callable[[], None] = lambda: None
        """Called when `state` may have changed."""
        self.state_watchers: Collection[object] = ()
        self._new_runtime = new_runtime
        self._abandoned = False
        self._start_afresh()
        _cores.add(self)

    def _start_afresh(self) -> None:
        self.start_on(self._new_runtime())
        self.maintenance = Maintenance(self, self.destination, self.dialer, self._is_wanted, self._catch_up)
        self._outlook: object = None
        self._outage_told_at: float | None = None
        self._asked_to_connect = False

    # What calls need.

    def wake(self, at: float = -math.inf) -> None:
        if at == -math.inf:
            self.maintenance.run_soon()
        else:
            self.maintenance.run_by(at)

    def read_states(self, now: float) -> None:
        self.maintenance.read_states(now)

    def why_no_backend(self) -> str:
        errors, lookup_error = self.balancer.pool.dial_errors(), self.maintenance.endpoints.error
        causes = [f"{address}: {error or 'not connected yet'}" for address, error in errors.items()]
        if len(causes) > _CAUSES_SHOWN:
            causes[_CAUSES_SHOWN:] = [f"and {len(causes) - _CAUSES_SHOWN} more"]
        if lookup_error or not causes:
            causes.append(lookup_error or "the look-up has not answered yet")
        return "; ".join(filter(None, (*causes, self.destination.note)))

    def _is_wanted(self) -> bool:
        self._asked_to_connect &= not self.balancer.pool.ready
        return self._asked_to_connect or bool(self.state_watchers)

    def _catch_up(self) -> None:
        """Let the calls and the watchers that the pool's changes concern think again."""
        with self.lock:
            now, pool, outages = self.now(), self.balancer.pool, self.balancer.outages
            outlook, self._outlook = self._outlook, (outages.state, outages.is_redialing(now))
            changed = outlook != self._outlook
            waiting = list(self.waiting) if pool.ready or changed else []
            silent = [each for each in (*pool.ready, *pool.retired) if each.silence >= Silence.SUSPECT]
            movable = []
            if silent and any(connection.trusted for connection in pool.ready):
                movable = [call for call in self.calls if call.route.hedge or call.route.resume]
            hedging = any(call.route.hedge for call in movable) and self.balancer.liveness.may_flee(
                silent, now
            )
            unused = self._abandoned and not self.calls and not self.closed
            self._tell_of_outage(now)
        for waiter in waiting:
            waiter.launch()
        for call in movable:
            if call.route.resume:
                for connection in silent:
                    if connection.silence is Silence.UNRESPONSIVE:
                        call.leave(connection)
            elif hedging:
                call.hedge_off_silence()
        if unused:
            self.close()
        elif changed:
            self.on_state()

    def _tell_of_outage(self, now: float) -> None:
        since, told_at = self.balancer.outages.since, self._outage_told_at
        if since < math.inf and told_at is None:
            self._outage_told_at = since
            self.balancer.effects.announce(Outage(target=self.target, cause=self.why_no_backend()))
            self.wake()
        elif told_at is not None and self.balancer.pool.ready:
            self._outage_told_at = None
            self.balancer.effects.announce(Recovery(target=self.target, duration=now - told_at))
            self.wake()

    # What the interfaces need.

    def state(self, try_to_connect: bool = False) -> ChannelConnectivity:
        with self.lock:
            if self.closed:
                return ChannelConnectivity.SHUTDOWN
            now, balancer = self.now(), self.balancer
            self.read_states(now)
            state = balancer.outages.state
            if try_to_connect:
                self._asked_to_connect = True
                balancer.use(now)
            if balancer.pool.active and (balancer.effects.pending or not balancer.polling):
                self.wake()
            return state

    def snapshot(self) -> snapshot.Snapshot:
        with self.lock:
            return snapshot.take(self, self.state(), self.maintenance.endpoints.error)

    def reconfigure(self, settings: Settings) -> None:
        """Safe from any thread. Open calls keep the settings that they began with."""
        with self.lock:
            old, new, options = self.settings.policy, settings.policy, self.dialer.options()
            if (old.retry_budget, old.hedge_budget) != (new.retry_budget, new.hedge_budget):
                self.budgets = Budgets(new)
            self.settings = self.dialer.settings = settings
            self.balancer.configure(settings)
            self.gate.configure(new.max_calls, self.now())
            if self.dialer.options() != options or old.connection_lifetime != new.connection_lifetime:
                self.balancer.pool.renew(self.now())
            if self.balancer.pool.active:
                self.wake()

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
            self.balancer.close(self.now())
        self.maintenance.run()
        self.on_state()

    def abandon(self) -> None:
        """Nothing refers to the channel any more: close it once its calls have ended."""
        if not self.closed and (self.balancer.pool.active or self.calls):
            self._abandoned = True
            self.runtime.call_from_finalizer(self.maintenance.run)

    def leave_behind(self, why: str) -> tuple[object, ...]:
        """Start afresh where the connections cannot be used or even closed. Return what held them."""
        held = (self.balancer, self.calls, self.runtime)
        for call in self.calls:
            call.orphan(own_status(StatusCode.CANCELLED, why))
        self.random.seed()
        self.nonce = self.dialer.renew_nonce()  # servers tell clients apart by it
        self._start_afresh()
        return held


_cores: weakref.WeakSet[Core] = weakref.WeakSet()
# Freeing a parent's channel would wait for threads that the child does not have.
_inherited: list[object] = []


def live_cores() -> list[Core]:
    return [core for core in _cores if not core.closed]


def _restart_in_child() -> None:
    connections = [connection for core in _cores for connection in core.balancer.connections()]
    fork_damage.in_child(connected=bool(connections), calls_open=any(each.open_calls for each in connections))
    _inherited.extend(core.leave_behind("the call belongs to the parent process") for core in _cores)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=fork_damage.before_fork, after_in_child=_restart_in_child)
