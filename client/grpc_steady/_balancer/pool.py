"""What to dial, replace and close.

    DIALING ──> READY ──> RETIRED ──last call ends──> closed
       └──> CHECKING ──> READY, NOT_SERVING (which waits for READY), or a failed dial

- Nothing is dialled until the channel is used, or after it has gone unused for `idle_timeout`.
- A connection is dialled once. Whatever ends it, a new one takes its slot.
- One that is old, unresponsive or no longer listed keeps taking calls until another is ready.
- A closed connection never has a call open, unless the channel itself was closed.
- After a server refused a call because it drains, its address must pass a heartbeat first.
"""

import math
from collections.abc import Sequence
from random import Random

from grpc import ChannelConnectivity

from grpc_steady._balancer.connection import Connection, Order, Phase, Slot
from grpc_steady._balancer.outbox import Outbox
from grpc_steady._balancer.rotation import Rotation
from grpc_steady._policy.checks import seconds_or_never
from grpc_steady._policy.options import Settings
from grpc_steady._support.durations import format_duration
from grpc_steady.events import Close, CloseReason, Dial

FIRST_REDIAL, _REDIAL_GROWTH = 0.05, 1.6
# The longest wait before a redial: while calls wait out an outage, later in it, and while others serve.
REDIAL_WHILE_CALLS_WAIT, REDIAL_IN_OUTAGE, REDIAL_WHILE_SERVING = 0.2, 2.0, 10.0

_READY_POLL = 0.2
_STILLBORN = 0.1  # a connection that ends this young, unused, counts as a failed dial
_SILENT_TOO_LONG, _TOO_YOUNG_TO_GIVE_UP = 0.1, 1.0
_REDIAL_GRACE = 1.0  # after a loss or in an outage, a dial counts as a first one for only this long
_BELIEVE_CUT_EVERY = 1.0
_LOSS_CONFIRMS_WITHIN = 1.0
_CLOSED_AT_ONCE = "the server closed the connection right after the handshake"
_HEAD_START = 0.25  # of each address over the next, with balance="first"


class Pool:
    def __init__(self, settings: Settings, outbox: Outbox, rotation: Rotation, random: Random) -> None:
        policy = settings.policy
        self.slots: list[Slot] = []
        self.retired: set[Connection] = set()
        self.active = False
        self.used_at = -math.inf
        self.calls_waiting = False
        self.resolving = False
        """Nothing is dialled while the addresses are unknown or stale."""
        self.idle_timeout = seconds_or_never(policy.idle_timeout)
        self._settings, self._outbox, self._rotation, self._random = settings, outbox, rotation, random
        self._lifetime = seconds_or_never(policy.connection_lifetime)
        self._connect_timeout = seconds_or_never(policy.connect_timeout)
        self._outage_wait = seconds_or_never(policy.outage_wait) if policy.outage_wait else 0
        self._outage_since = math.inf
        self._asked_to_connect = False
        self._was_lost = False  # a connection was, and none has been made since
        self._dials = 0

    # What calls ask.

    def use(self, now: float, *, until_ready: bool = False) -> None:
        """A call found nothing ready, or the user asked for a connection."""
        self.used_at = now
        self._asked_to_connect |= until_ready and not self._rotation.ready
        if not self.active:
            self.active = self.resolving = self._outbox.stirred = True
        elif not self._rotation.ready and any(
            self._is_untried(slot) and not slot.next for slot in self.slots
        ):
            self._outbox.stirred = True

    @property
    def connecting(self) -> bool:
        """A first look-up or dial is under way, which is not an outage."""
        return self.resolving or any(map(self._is_untried, self.slots))

    def _is_untried(self, slot: Slot) -> bool:
        return slot.listed and not (slot.failed_dials or slot.current or slot.stalled)

    def wait_until(self, now: float, wait_for_ready: bool | None) -> float:
        """How long a call that finds nothing ready waits, its deadline aside."""
        if self.connecting:
            return math.inf
        if self._outage_since == math.inf:
            self._outage_since, self._outbox.stirred = now, True
        if wait_for_ready is None:
            return self._outage_since + self._outage_wait
        return math.inf if wait_for_ready else now

    @property
    def state(self) -> ChannelConnectivity:
        if self._rotation.ready:
            return ChannelConnectivity.READY
        if not self.active:
            return ChannelConnectivity.IDLE
        return ChannelConnectivity.CONNECTING if self.connecting else ChannelConnectivity.TRANSIENT_FAILURE

    def connections(self) -> list[Connection]:
        """All that are open, apart from the retired ones."""
        return [connection for slot in self.slots for connection in (slot.current, slot.next) if connection]

    def everything(self) -> list[Connection]:
        return [*self.connections(), *self.retired]

    # What happened.

    def set_addresses(self, addresses: Sequence[str]) -> None:
        known: dict[str, list[Slot]] = {}
        for slot in self.slots:
            slot.listed = False
            known.setdefault(slot.address, []).append(slot)
        size = self._settings.policy.connections_per_address
        self.slots = []
        for address in addresses:
            self.slots += known.pop(address, []) or [Slot(address) for _ in range(size)]
        for slot in self.slots:
            slot.listed = True
        self.slots += (slot for slots in known.values() for slot in slots)
        self._publish()

    def observe(self, connection: Connection, state: ChannelConnectivity, now: float) -> None:
        """Take in grpcio's view of a connection."""
        ready = state is ChannelConnectivity.READY
        if connection.phase is Phase.READY and not ready:
            self._lose(connection, now)
        elif connection.phase is Phase.NOT_SERVING and ready:
            connection.dialed_at = now
            self._admit(connection, now)
        elif connection.phase is Phase.DIALING:
            if ready and not connection.slot.was_draining:
                self._admit(connection, now)
            elif ready or state is ChannelConnectivity.TRANSIENT_FAILURE:
                connection.phase = Phase.CHECKING
                self._outbox.order(Order.CHECK, connection)
            elif state is ChannelConnectivity.CONNECTING:
                connection.seen_connecting = True
            elif connection.seen_connecting:
                self.checked(connection, now, _CLOSED_AT_ONCE)

    def checked(self, connection: Connection, now: float, error: str | None, *, serving: bool = True) -> None:
        """A dial was checked, or could not start. It passed unless there is an `error`."""
        if connection.slot.next is not connection:
            return
        if error is None:
            self._admit(connection, now)
            return
        self._dial_failed(connection, now, error)
        if serving:
            self._drop_dial(connection.slot)
        else:
            connection.phase = Phase.NOT_SERVING

    def cut(self, connection: Connection, now: float) -> None:
        """A call says that its connection broke, which it can learn a moment before the link does."""
        slot = connection.slot
        # A server may merely relay those words, and must not be able to make us redial without end.
        if connection.phase is Phase.READY and now - slot.cut_at > _BELIEVE_CUT_EVERY:
            slot.cut_at = now
            self._lose(connection, now)
        connection.cut_a_call |= connection.phase is Phase.RETIRED

    def pings_blamed(self, connection: Connection, now: float, *, lost: bool) -> None:
        """A call was ended for too many pings. A server may relay that, so it takes a loss to confirm it."""
        if lost:
            self._outbox.order(Order.SLOW_PINGS, connection)
        else:
            connection.pings_blamed_at = now

    def refused(self, connection: Connection, now: float) -> None:
        if connection.phase is Phase.READY:
            connection.slot.was_draining, self._outbox.trouble_at = True, now
            self._drop_dial(connection.slot)
            self._retire(connection, "draining", now)

    def retire_idle(self, connection: Connection, now: float) -> None:
        connection.slot.idle_since = now
        self._drop_dial(connection.slot)
        self._retire(connection, "idle", now)

    def release(self, connection: Connection) -> None:
        """The last call of a retired connection has ended."""
        if connection in self.retired:
            self.retired.remove(connection)
            self._outbox.order(Order.CLOSE, connection)

    def close(self, now: float) -> None:
        for slot in self.slots:
            self._empty(slot, "channel closed", now)
        for connection in list(self.retired):
            self.release(connection)
        self.slots, self.active = [], False

    # What is due.

    def advance(self, now: float) -> float:
        """Act on what is due, and return when to advance again."""
        wake = self._advance(now) if self.active else math.inf
        # While a call is open, someone has to be there to see it dropped.
        return wake if self.active or not self.retired else now + _READY_POLL

    def _advance(self, now: float) -> float:
        if self.calls_waiting or self._asked_to_connect:
            self.used_at = now
        self._drop_unlisted(now)
        in_use = now - self.used_at < self.idle_timeout
        wake, wanted = now + _READY_POLL, in_use and not self.resolving
        for slot in self.slots:
            wake = min(wake, self._expire(slot, now))
            if wanted and slot.listed:
                wake = min(wake, self._fill(slot, now))
                if self._settings.policy.balance == "first" and self._suffices(slot, now):
                    wanted = False
        if not (in_use or self._rotation.ready):
            self._rest(now)
        elif self._in_trouble(now):
            self._outbox.trouble_at = now
        return wake if self.active else math.inf

    def _in_trouble(self, now: float) -> bool:
        """Nothing can be trusted with a call, and not merely because a quick dial is under way."""
        ready = self._rotation.ready
        if self.resolving or any(connection.trusted for connection in ready):
            return False
        return (
            bool(ready)
            or not self.slots
            or any(
                slot.failed_dials or (slot.next and now - slot.next.dialed_at > _HEAD_START)
                for slot in self.slots
            )
        )

    def _drop_unlisted(self, now: float) -> None:
        if all(slot.listed for slot in self.slots):
            return
        replaced = any(connection.slot.listed and connection.trusted for connection in self._rotation.ready)
        for slot in self.slots:
            if not slot.listed:
                self._drop_dial(slot)
                if replaced or not slot.current:
                    self._empty(slot, "unlisted", now)
        self.slots = [slot for slot in self.slots if slot.listed or slot.current]

    def _expire(self, slot: Slot, now: float) -> float:
        current, dial = slot.current, slot.next
        if current and not current.open_calls and now - current.used_at >= self.idle_timeout:
            self.retire_idle(current, now)
        elif current and dial and slot.replacing_for == "unresponsive" and current.trusted:
            self._drop_dial(slot)
        elif dial and dial.phase is not Phase.NOT_SERVING:
            if now - dial.dialed_at >= self._connect_timeout:
                self.checked(
                    dial, now, f"timed out: no handshake within {format_duration(self._connect_timeout)}"
                )
                return now
            if now - dial.dialed_at > _REDIAL_GRACE and (self._was_lost or self._outage_since <= now):
                slot.stalled = True
            return now + _dial_poll(now - dial.dialed_at)
        return math.inf

    def _fill(self, slot: Slot, now: float) -> float:
        """Dial if the slot is empty or its connection needs replacing."""
        if slot.next or slot.idle_since > self.used_at:
            return math.inf
        due = self._redial_at(slot, now)
        if slot.current:
            given_up_at = self._given_up_at(slot.current)
            slot.replacing_for = "unresponsive" if now >= given_up_at else "lifetime"
            due = max(due, min(given_up_at, slot.current.expires_at))
        if now < due:
            return due
        self._dials += 1
        slot.next = Connection(self._dials, slot.address, slot, now)
        self._outbox.order(Order.DIAL, slot.next)
        return now + _dial_poll(0)

    def _given_up_at(self, connection: Connection) -> float:
        """When to see if a new connection fares better: early if calls have nowhere else to go."""
        if connection.ejected == "unresponsive":
            return -math.inf
        if connection.suspect and connection.heartbeat_left and connection in self._rotation.candidates:
            return max(
                connection.heartbeat_at + _SILENT_TOO_LONG, connection.ready_at + _TOO_YOUNG_TO_GIVE_UP
            )
        return math.inf

    def _redial_at(self, slot: Slot, now: float) -> float:
        if not slot.failed_dials:
            return -math.inf
        settings = self._settings
        pause = (settings.first_redial or FIRST_REDIAL) * _REDIAL_GROWTH ** min(slot.failed_dials - 1, 50)
        return slot.failed_at + min(pause, settings.longest_redial or self._redial_cap(now)) * slot.jitter

    def _redial_cap(self, now: float) -> float:
        best = self._rotation.candidates[0] if self._rotation.candidates else None
        if best is not None and best.trusted:
            return REDIAL_WHILE_SERVING
        # Connections that have all gone silent are as good as none.
        since = best.doubted_at if best else self._outage_since
        return REDIAL_WHILE_CALLS_WAIT if since <= now < since + self._outage_wait else REDIAL_IN_OUTAGE

    def _suffices(self, slot: Slot, now: float) -> bool:
        if slot.current:
            return slot.current.trusted
        return not slot.failed_dials and slot.next is not None and now - slot.next.dialed_at < _HEAD_START

    def _rest(self, now: float) -> None:
        for slot in self.slots:
            self._empty(slot, "idle", now)
            slot.failed_dials, slot.error, slot.stalled = 0, None, False
        self.active = self.resolving = self._was_lost = False
        self._outage_since = math.inf

    # Transitions.

    def _admit(self, connection: Connection, now: float) -> None:
        slot = connection.slot
        previous = slot.current or (slot.ended and slot.ended[0])
        # It is the same server, unless the address hides several.
        if previous and self._settings.policy.connections_per_address == 1:
            connection.inherit_failures(previous)
        self._report_ended(slot, "goaway")
        self._outbox.report(Dial, connection, duration=now - connection.dialed_at, error=None)
        connection.phase, connection.ready_at, connection.used_at = Phase.READY, now, now
        if old := slot.current:
            connection.used_at = now if old.open_calls else old.used_at  # rotation is not use
            self._retire(old, slot.replacing_for, now)
        connection.expires_at = now + self._lifetime * self._random.uniform(0.9, 1.1)
        slot.current, slot.next, slot.error, slot.was_draining = connection, None, None, False
        self._was_lost = slot.stalled = False
        slot.stillborn_after, slot.failed_dials = slot.failed_dials, 0
        self._outage_since, self._asked_to_connect = math.inf, False
        self._publish()

    def _dial_failed(self, connection: Connection, now: float, error: str) -> None:
        slot = connection.slot
        self._report_ended(slot, "lost")
        self._outbox.report(Dial, connection, duration=now - connection.dialed_at, error=error)
        if not slot.failed_dials:
            self._outbox.trouble_at = now
        self._back_off(slot, now, error)

    def _back_off(self, slot: Slot, now: float, error: str) -> None:
        slot.failed_dials += 1
        slot.failed_at, slot.error, slot.jitter = now, error, self._random.uniform(0.6, 1.0)

    def _lose(self, connection: Connection, now: float) -> None:
        slot = connection.slot
        connection.lost_at = self._outbox.trouble_at = now
        slot.ended, self._was_lost = (connection, now, connection.open_calls), True
        if now - connection.ready_at < _STILLBORN and connection.answered_at < connection.ready_at:
            slot.failed_dials = slot.stillborn_after
            self._back_off(slot, now, _CLOSED_AT_ONCE)
        if now - connection.pings_blamed_at < _LOSS_CONFIRMS_WITHIN:
            self._outbox.order(Order.SLOW_PINGS, connection)
        self._retire(connection, None, now)

    def _retire(self, connection: Connection, reason: CloseReason | None, now: float) -> None:
        connection.phase, connection.slot.current = Phase.RETIRED, None
        if reason:
            self._report_close(connection, reason, now, connection.open_calls)
        self.retired.add(connection)
        if not connection.open_calls:
            self.release(connection)
        self._publish()

    def _drop_dial(self, slot: Slot) -> None:
        if slot.next:
            slot.next.phase = Phase.RETIRED
            self._outbox.order(Order.CLOSE, slot.next)
            slot.next = None

    def _empty(self, slot: Slot, reason: CloseReason, now: float) -> None:
        self._report_ended(slot, "lost")
        self._drop_dial(slot)
        if slot.current:
            self._retire(slot.current, reason, now)

    def _report_ended(self, slot: Slot, reason: CloseReason) -> None:
        if slot.ended:
            (connection, ended_at, open_calls), slot.ended = slot.ended, None
            self._report_close(connection, "lost" if connection.cut_a_call else reason, ended_at, open_calls)

    def _report_close(self, connection: Connection, reason: CloseReason, now: float, open_calls: int) -> None:
        self._outbox.report(
            Close, connection, reason=reason, age=now - connection.ready_at, open_calls=open_calls
        )

    def _publish(self) -> None:
        self._rotation.set_ready([slot.current for slot in self.slots if slot.current])
        self._outbox.stirred = True


def _dial_poll(age: float) -> float:
    """Looking again after an eighth of the time so far adds little to any dial, and little work."""
    return min(max(age / 8, 0.0005), 0.05)
