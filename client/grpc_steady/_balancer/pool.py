"""What to dial, replace and close.

    DIALING ──> READY ──> RETIRED ──last call ends──> closed
       └──> CHECKING ──> a failed dial, or NOT_SERVING, which waits for READY

- Nothing is dialled until the channel is used, or after it has gone unused for `idle_timeout`.
- The pool goes down the ranked endpoints until it has `max_addresses` that work, all of one priority.
- A connection is dialled once. Whatever ends it, a new one takes its place.
- One that is old, broken or no longer wanted keeps taking calls until another is ready.
- A closed connection never has a call open, unless its peer is dead or the channel itself was closed.
"""

import math
from collections.abc import Sequence
from random import Random

from grpc import ChannelConnectivity as State

from grpc_steady._balancer import dialing
from grpc_steady._balancer.connection import Address, Connection, Phase, Silence, Subchannel
from grpc_steady._balancer.effects import Effects, Order
from grpc_steady._balancer.ranking import Ranking, subset_size
from grpc_steady._policy.checks import seconds_or_never
from grpc_steady._policy.options import Settings
from grpc_steady._resolver.endpoint import Endpoint
from grpc_steady._resolver.resolver import Change
from grpc_steady._support.durations import format_duration
from grpc_steady.events import Close, CloseReason, Dial

_STILLBORN = 0.1  # a connection that ends this young, unused, counts as a failed dial
_SAME_EVENT = 1.0  # a call and its connection tell of one break at most this far apart
_REDIAL_UNASKED = 1.0  # how long after its last call a channel still redials
_CLOSED_AT_ONCE = "the server closed the connection right after the handshake"

type _Key = tuple[str, ...] | None


class Pool:
    def __init__(self, settings: Settings, effects: Effects, random: Random) -> None:
        self.subchannels: list[Subchannel] = []
        self.ready: list[Connection] = []
        self.retired: set[Connection] = set()
        self.active = False
        self.resolved = False
        """Nothing is dialled while the endpoints are unknown or stale."""
        self.used_at = -math.inf
        self.skipped_a_redial = False
        self._effects, self._random = effects, random
        self._seed = random.getrandbits(60)
        self._groups: dict[_Key, list[Subchannel]] = {}
        self._ranking = Ranking(settings.policy, self._seed)
        self._dials = 0
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings, self._policy = settings, settings.policy
        self.idle_timeout = seconds_or_never(self._policy.idle_timeout)
        self.checks_health = self._policy.health_service is not None
        self._size = subset_size(self._policy) or math.inf
        endpoints, self._ranking = self._ranking.endpoints, Ranking(self._policy, self._seed)
        self.set_endpoints(endpoints)

    def connections(self) -> list[Connection]:
        """All that are open."""
        return [*self.ready, *(dial for each in self.subchannels for dial in each.dials()), *self.retired]

    def dial_errors(self) -> dict[str, str | None]:
        """For each address in use."""
        return {
            name: address.error if (address := each.addresses.get(name)) else None
            for each in self.subchannels
            if each.wanted
            for name in each.endpoint.addresses
        }

    def is_connecting(self, since: float = -math.inf) -> bool:
        """Whether the resolver or an address has yet to fail: ever, or `since` then."""
        return not self.resolved or any(
            each.wanted and not each.connection and dialing.is_untried(each, since)
            for each in self.subchannels
        )

    # What happened.

    def set_endpoints(self, endpoints: Sequence[Endpoint], change: Change | None = None) -> None:
        self._ranking.update(endpoints, change)
        if self.active:
            self._effects.changed()

    def observe(self, connection: Connection, state: State, now: float) -> None:
        """Take in grpcio's view of a connection."""
        phase = connection.phase
        if state is State.READY:
            if phase is Phase.NOT_SERVING:
                connection.dialed_at = now
            if phase is Phase.DIALING or phase is Phase.NOT_SERVING:
                self._connected(connection, now)
        elif phase is Phase.READY or phase is Phase.RETIRED:
            self._ended(connection, now)
            if state is State.TRANSIENT_FAILURE:
                connection.redial_failed_at = min(connection.redial_failed_at, now)
        elif phase is Phase.DIALING:
            if state is State.TRANSIENT_FAILURE:
                connection.phase = Phase.CHECKING
                self._effects.order(Order.CHECK, connection)
            elif state is State.CONNECTING:
                connection.seen_connecting = True
            elif connection.seen_connecting:
                self.dial_failed(connection, now, _CLOSED_AT_ONCE)

    def dial_failed(self, dial: Connection, now: float, error: str, *, serving: bool = True) -> None:
        address = dial.subchannel.addresses.get(dial.address)
        if address is None or address.dial is not dial:
            return
        self._report_ended(dial.subchannel, "lost")
        self._effects.report(Dial, dial, duration=now - dial.dialed_at, error=error)
        self._back_off(address, now, error)
        if serving:
            self._drop_dial(address)
        else:
            dial.phase = Phase.NOT_SERVING

    def cut(self, connection: Connection, now: float) -> None:
        """A call says that its connection broke, which it can learn a moment before grpcio's channel."""
        # A server may merely relay those words, and must not be able to make us redial without end.
        if connection.phase is Phase.READY and now - connection.subchannel.cut_at > _SAME_EVENT:
            connection.subchannel.cut_at = connection.answered_at = now  # so it is no failed dial
            self._ended(connection, now)
        if connection.ended_for == "goaway":
            connection.ended_for = "lost"

    def blamed_for_pings(self, connection: Connection, now: float) -> None:
        """A call was ended for too many pings. A server may relay that, so it takes a loss to confirm it."""
        connection.blamed_for_pings_at = now
        if connection.ended_for in ("goaway", "lost"):
            self._effects.order(Order.SLOW_PINGS, connection)

    def refused(self, connection: Connection, now: float, stops_within: float = 0) -> None:
        """Its server drains."""
        if connection.phase is Phase.READY:
            address = connection.subchannel.addresses[connection.address]
            self._drop_dial(address)
            self._forget_drain(address)
            address.refusals = 1 if connection.answered_at > connection.ready_at else address.refusals + 1
            address.failures, address.refused_on = address.refusals - 1, connection
            address.stops_by = now + stops_within
            self._back_off(address, now, "the server is shutting down")
            self._retire(connection, "draining", now)

    def renew(self, now: float) -> None:
        """The settings of connections have changed."""
        for connection in self.ready:
            connection.expires_at = now

    def retire_idle(self, connection: Connection, now: float) -> None:
        connection.subchannel.idle_since = now
        self._empty(connection.subchannel, "idle", now)

    def give_up(self, connection: Connection, now: float) -> None:
        """Its peer is dead."""
        if connection.phase is Phase.READY:
            self._retire(connection, "unresponsive", now)
        if connection in self.retired and self._policy.keepalive is not None:
            self.retired.remove(connection)
            connection.silence = Silence.DEAD
            self._effects.order(Order.ABORT, connection)

    def release(self, connection: Connection) -> None:
        """Close a retired connection, unless it is still needed."""
        address = connection.subchannel.addresses.get(connection.address)
        needed = connection.open_calls or (address and address.refused_on is connection)
        if connection in self.retired and not needed:
            self.retired.remove(connection)
            self._effects.order(Order.CLOSE, connection)

    def rest(self, reason: CloseReason, now: float) -> None:
        for subchannel in self.subchannels:
            self._empty(subchannel, reason, now)
        self.subchannels, self._groups = [], {}
        self.active = self.resolved = self.skipped_a_redial = False

    def close(self, now: float) -> None:
        self.rest("channel closed", now)
        while self.retired:
            self._effects.order(Order.CLOSE, self.retired.pop())

    # What is due.

    def advance(self, now: float, longest_redial: float) -> float:
        """Act on what is due, and return when to advance again."""
        in_use = now - self.used_at < self.idle_timeout
        if not (in_use or self.ready):
            self.rest("idle", now)
            return math.inf
        if self.resolved:
            self._choose(now)
        serving = any(each.subchannel.wanted and each.trusted for each in self.ready)
        # However many addresses are down, the channel dials at the rate of `max_addresses`.
        crowding = max(len(self._groups) / self._size, 1)
        first = (self._settings.first_redial or dialing.FIRST_REDIAL) * crowding
        longest = (self._settings.longest_redial or longest_redial) * crowding
        wake = self.used_at + self.idle_timeout if in_use else math.inf
        for subchannel in self.subchannels:
            wake = min(wake, self._expire(subchannel, now))
            if not subchannel.wanted:
                if serving and subchannel.endpoint.addresses not in self._ranking.draining:
                    self._empty(subchannel, "unlisted", now)
            elif in_use and subchannel.idle_since <= self.used_at:
                wake = min(wake, self._fill(subchannel, now, first, longest, serving))
        self.subchannels = [each for each in self.subchannels if each.wanted or self._lingers(each, now)]
        if self.resolved and not serving:
            promising = (dialing.is_promising(each, now) for each in self.subchannels if each.wanted)
            self._effects.look_again |= not any(promising)
        return wake

    def _lingers(self, subchannel: Subchannel, now: float) -> bool:
        if subchannel.connection or subchannel.dials():
            return True
        self._empty(subchannel, "unlisted", now)
        return False

    def _choose(self, now: float) -> None:
        """Mark the subchannels that are wanted."""
        policy, before = self._policy, self._groups
        lingering: dict[_Key, list[Subchannel]] = {}
        for subchannel in self.subchannels:
            if not subchannel.wanted:
                lingering.setdefault(subchannel.endpoint.addresses, []).append(subchannel)
        self._groups, working, priority = {}, 0, 0
        for endpoint in self._ranking.ranked:
            if working >= self._size or (working and endpoint.priority != priority):
                break
            key = None if policy.balance == "first" else endpoint.addresses
            if key in self._groups:
                continue
            group = (before.get(key) or lingering.get(key, []))[: policy.connections_per_address]
            while len(group) < policy.connections_per_address:
                group.append(Subchannel(endpoint))
                self.subchannels.append(group[-1])
            for subchannel in group:
                self._effects.repick |= subchannel.endpoint is not endpoint
                subchannel.endpoint = endpoint
            self._groups[key], priority = group, endpoint.priority
            working += any(dialing.is_promising(subchannel, now) for subchannel in group)
        wanted = {subchannel for group in self._groups.values() for subchannel in group}
        for subchannel in self.subchannels:
            self._effects.repick |= subchannel.wanted != (subchannel in wanted)
            subchannel.wanted = subchannel in wanted

    def _expire(self, subchannel: Subchannel, now: float) -> float:
        wake, current = math.inf, subchannel.connection
        if current and not current.open_calls:
            wake = current.used_at + self.idle_timeout
            if now >= wake:
                self.retire_idle(current, now)
                return now
        timeout = seconds_or_never(self._policy.connect_timeout)
        for dial in subchannel.dials():
            if current and current.phase is Phase.READY and not self._outdated(current, now):
                self._drop_dial(subchannel.addresses[dial.address])
            elif dial.phase is not Phase.NOT_SERVING:
                if now - dial.dialed_at >= timeout:
                    self.dial_failed(dial, now, f"timed out: no handshake within {format_duration(timeout)}")
                wake = min(wake, now + dialing.poll_after(now - dial.dialed_at))
        return wake

    def _outdated(self, connection: Connection, now: float) -> CloseReason | None:
        if connection.broken:
            return "unresponsive"
        if connection.address not in connection.subchannel.endpoint.addresses:
            return "unlisted"
        return "lifetime" if now >= connection.expires_at else None

    def _fill(self, subchannel: Subchannel, now: float, first: float, longest: float, serving: bool) -> float:
        """Dial if the subchannel has no connection, or one that is outdated."""
        current, names = subchannel.connection, dialing.in_order(subchannel)
        if current:
            if (reason := self._outdated(current, now)) is None:
                return current.expires_at
            if reason == "lifetime":
                names = (current.address,)
        wake = math.inf
        turn_at = max((dial.dialed_at for dial in subchannel.dials()), default=-math.inf) + dialing.HEAD_START
        for name in names:
            address = subchannel.addresses.get(name) or Address()
            if address.dial:
                continue
            due = max(turn_at, dialing.redial_at(address, first, longest, serving=serving))
            if now < due:
                wake = min(wake, due)
            elif address.failures and self.used_at + _REDIAL_UNASKED < address.failed_at:
                self.skipped_a_redial = True
            else:
                self._dials += 1
                subchannel.addresses[name] = address
                address.dial = Connection(self._dials, name, subchannel, now)
                self._effects.order(Order.DIAL, address.dial)
                return now + dialing.poll_after(0)
        return wake

    # Transitions.

    def _connected(self, connection: Connection, now: float) -> None:
        subchannel = connection.subchannel
        address = subchannel.addresses[connection.address]
        self._report_ended(subchannel, "goaway")
        self._effects.report(Dial, connection, duration=now - connection.dialed_at, error=None)
        connection.failures_before, address.failures = address.failures, 0
        address.dial = address.error = None
        self._clear(subchannel)
        subchannel.addresses, subchannel.last_address = {connection.address: address}, connection.address
        connection.phase, connection.ready_at, connection.used_at = Phase.READY, now, now
        lifetime = seconds_or_never(self._policy.connection_lifetime)
        connection.expires_at = now + lifetime * self._random.uniform(*dialing.LIFETIME_JITTER)
        if old := subchannel.connection:
            connection.used_at = now if old.open_calls else old.used_at  # rotation is not use
            self._retire(old, self._outdated(old, now) or "unresponsive", now)
        subchannel.connection = connection
        self.ready.append(connection)
        self._effects.changed()

    def _ended(self, connection: Connection, now: float) -> None:
        """The server has ended it."""
        subchannel = connection.subchannel
        address = subchannel.addresses.get(connection.address)
        if connection.phase is Phase.READY and address:
            if now - connection.ready_at < _STILLBORN and connection.answered_at < connection.ready_at:
                address.failures = connection.failures_before
                self._back_off(address, now, _CLOSED_AT_ONCE)
            subchannel.ended, self._effects.look_again = (connection, now, connection.open_calls), True
            self._retire(connection, "goaway", now)
        elif address and address.refused_on is connection:
            address.refusals = address.failures = 0
            self._forget_drain(address)
            self._effects.look_again = self._effects.pending = True
        if connection.ended_for not in ("goaway", "lost"):
            connection.ended_for = "goaway"
        if now - connection.blamed_for_pings_at < _SAME_EVENT:
            connection.blamed_for_pings_at = -math.inf
            self._effects.order(Order.SLOW_PINGS, connection)

    def _back_off(self, address: Address, now: float, error: str) -> None:
        self._effects.look_again |= not address.failures
        address.failures += 1
        address.failed_at, address.error, address.jitter = (
            now,
            error,
            self._random.uniform(*dialing.REDIAL_JITTER),
        )

    def _retire(self, connection: Connection, reason: CloseReason, now: float) -> None:
        connection.phase, connection.ended_for, connection.subchannel.connection = Phase.RETIRED, reason, None
        if reason != "goaway":
            self._report_close(connection, reason, now, connection.open_calls)
        self.ready.remove(connection)
        self.retired.add(connection)
        self.release(connection)
        self._effects.changed()

    def _drop_dial(self, address: Address) -> None:
        if dial := address.dial:
            dial.phase, address.dial = Phase.RETIRED, None
            self._effects.order(Order.CLOSE, dial)

    def _forget_drain(self, address: Address) -> None:
        if kept := address.refused_on:
            address.refused_on = None
            self.release(kept)

    def _clear(self, subchannel: Subchannel) -> None:
        for address in subchannel.addresses.values():
            self._drop_dial(address)
            self._forget_drain(address)

    def _empty(self, subchannel: Subchannel, reason: CloseReason, now: float) -> None:
        self._report_ended(subchannel, "lost")
        self._clear(subchannel)
        if subchannel.connection:
            self._retire(subchannel.connection, reason, now)

    def _report_ended(self, subchannel: Subchannel, reason: CloseReason) -> None:
        if subchannel.ended:
            (connection, ended_at, open_calls), subchannel.ended = subchannel.ended, None
            reason = "lost" if connection.ended_for == "lost" else reason
            self._report_close(connection, reason, ended_at, open_calls)

    def _report_close(self, connection: Connection, reason: CloseReason, now: float, open_calls: int) -> None:
        self._effects.report(
            Close, connection, reason=reason, age=now - connection.ready_at, open_calls=open_calls
        )
