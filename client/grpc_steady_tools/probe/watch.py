"""Holds connections open to find what ends them.

- Busy connections carry a tiny call now and then, so only age ends them.
- Quiet connections carry one call and then nothing. One that ends well before the busy ones was idle.
- Each quiet connection is pinged once, after a silence of its own length. No answer is a silent drop.
- Unused connections carry no call at all. grpcio takes twice its idle limit to close a used one, so these
  give the true figure. They count only if the server says why it ends them: nginx has another timer for them.
"""

import asyncio
import contextlib
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from grpc_steady._support import wire
from grpc_steady._support.durations import format_duration
from grpc_steady_tools.probe.dial import connect
from grpc_steady_tools.probe.endpoint import Endpoint
from grpc_steady_tools.probe.findings import Limits, ProbeError
from grpc_steady_tools.probe.http2 import Ending

_SAMPLES = 3  # servers jitter each connection's limit by 10% (gRFC A9), so take a median
_SILENCES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # as shares of the watch
_SHORTEST_GAP, _LONGEST_GAP = 0.05, 15.0  # between calls on a busy connection
_SAME_LIMIT = 0.8  # two ages jittered from one limit are within 0.9 / 1.1 of each other
_AGE_REASON, _IDLE_REASON = "max_age", "idle"  # in a GOAWAY, by gRFC A9
_SHUTDOWN_REASONS = ("shutdown", "graceful_stop", "app_requested", "cancelling all calls")


@dataclass(frozen=True)
class Busy:
    """A busy connection that ended, and whether its age was the reason."""

    ending: Ending
    aged: bool


@dataclass(frozen=True)
class Quiet:
    """A connection that was to be silent for `silence` seconds. With no ending, it then answered."""

    silence: float
    ending: Ending | None = None
    quiet_since: float = 0.0
    found_dead: bool = False


def judge(
    busy: Sequence[Busy], quiet: Sequence[Quiet], unused: Sequence[Ending], dial_failure: str | None
) -> Limits:
    """Say what the ends of the connections mean."""
    ages = [one.ending.age for one in busy if one.aged]
    faults = [ending for ending in (*(one.ending for one in quiet), *unused) if ending and ending.is_fault]
    interruptions = [
        f"{ending} after {format_duration(ending.age)}"
        for ending in (*(one.ending for one in busy if not one.aged), *faults)
    ]
    # A quiet connection that ended when the busy ones did says nothing about being quiet.
    horizon = _SAME_LIMIT * min((one.ending.age for one in busy), default=float("inf"))
    idle = [ending.age for ending in unused if _IDLE_REASON in ending.reason] or [
        one.ending.age - one.quiet_since
        for one in quiet
        if one.ending
        and not (one.found_dead or one.ending.is_fault)
        and one.ending.age > one.quiet_since
        and _AGE_REASON not in one.ending.reason
        and (_IDLE_REASON in one.ending.reason or one.ending.age < horizon)
    ]
    drop = min((one.silence for one in quiet if one.found_dead and one.silence < horizon), default=None)
    survived = [one.silence for one in quiet if not one.ending and (drop is None or one.silence < drop)]
    return Limits(
        max_connection_age=statistics.median(ages) if ages else None,
        max_connection_idle=min(idle, default=None),  # grpc-js sometimes takes twice as long
        silent_drop=drop,
        silence_survived=max(survived, default=None),
        interruption=interruptions[0] if interruptions else dial_failure,
    )


class Watch:
    def __init__(self, endpoint: Endpoint, seconds: float, tell: Callable[[str], None]) -> None:
        self._endpoint = endpoint
        self._seconds = seconds
        self._tell = tell
        self._until = time.monotonic() + seconds
        self._longest_gap = min(_LONGEST_GAP, seconds * _SILENCES[0] / 2)
        self._busy: list[Busy] = []
        self._quiet: list[Quiet] = []
        self._unused: list[Ending] = []
        self._dial_failure: str | None = None

    async def run(self) -> None:
        """Watch until the time is up, or the server has ended every connection."""
        await asyncio.gather(
            *(self._keep_busy() for _ in range(_SAMPLES)),
            *(self._keep_unused() for _ in range(_SAMPLES)),
            *(self._keep_quiet(self._seconds * share) for share in _SILENCES),
        )

    def limits(self) -> Limits:
        """Return what has been seen so far."""
        return judge(self._busy, self._quiet, self._unused, self._dial_failure)

    async def _keep_busy(self) -> None:
        ending, aged = None, False
        try:
            if ending := await self._hold_busy(self._seconds):
                self._tell(f"a busy connection ended at age {format_duration(ending.age)}: {ending}")
                aged = await self._is_age_limit(ending)
        except ProbeError as error:
            self._dial_failure = f"a new connection failed: {error}"
        finally:
            if ending:
                self._busy.append(Busy(ending, aged))

    async def _is_age_limit(self, ending: Ending) -> bool:
        if _AGE_REASON in ending.reason:
            return True
        if (
            ending.how == "silent"
            or ending.is_fault
            or any(reason in ending.reason.lower() for reason in _SHUTDOWN_REASONS)
        ):
            return False
        # Proxies give no reason. A limit ends the next connection at the same age, and a restart does not.
        overdue, time_left = ending.age / _SAME_LIMIT + _SHORTEST_GAP, self._until - time.monotonic()
        again = await self._hold_busy(min(overdue, time_left))
        return again.age >= ending.age * _SAME_LIMIT if again else time_left < overdue

    async def _hold_busy(self, seconds: float) -> Ending | None:
        async with connect(self._endpoint) as connection:
            while connection.age < seconds and await connection.call(wire.HEARTBEAT_METHOD):
                # Quiet connections have lasted this long, so a quarter of it meets no idle limit.
                gap = max(_SHORTEST_GAP, min(connection.age / 4, self._longest_gap))
                await connection.stays_open(min(gap, seconds - connection.age))
            return connection.ended.result() if connection.ended.done() else None

    async def _keep_quiet(self, silence: float) -> None:
        try:
            async with connect(self._endpoint) as connection:
                await connection.call(wire.HEARTBEAT_METHOD)
                quiet_since = connection.age
                seemed_open = await connection.stays_open(silence)
                if await connection.ping():
                    self._quiet.append(Quiet(silence))
                    return
                ending = connection.ended.result()
        except ProbeError as error:
            self._dial_failure = f"a new connection failed: {error}"
            return
        self._note_silence_ended("a quiet", ending)
        self._quiet.append(
            Quiet(silence, ending, quiet_since, seemed_open and ending.how in ("silent", "closed"))
        )

    async def _keep_unused(self) -> None:
        with contextlib.suppress(ProbeError):  # the other connections report it
            async with connect(self._endpoint) as connection:
                if not await connection.stays_open(self._seconds):
                    self._unused.append(connection.ended.result())
                    self._note_silence_ended("an unused", connection.ended.result())

    def _note_silence_ended(self, kind: str, ending: Ending) -> None:
        self._longest_gap = min(self._longest_gap, ending.age / 4)
        self._tell(f"{kind} connection ended at age {format_duration(ending.age)}: {ending}")
