"""Finds how often a server may be pinged, by pinging until it objects.

A server counts a strike for each ping that comes too soon, and sends GOAWAY after a few (gRFC A8). A
burst shows how many it takes; then each interval is tried for that many pings, on a connection of its own.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from h2.errors import ErrorCodes

from grpc_steady._support.durations import format_duration
from grpc_steady_tools.probe.dial import connect
from grpc_steady_tools.probe.endpoint import Endpoint
from grpc_steady_tools.probe.findings import PingTolerance, ProbeError

_INTERVALS = (1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0)
_BURST_PINGS, _BURST_INTERVAL = 20, 0.01
_SETTLE = 0.1  # whatever a server sends clears its strikes, so let it finish first
_TIMER_SLACK = 0.01


@dataclass(frozen=True)
class SilentCall:
    """A call that the server leaves open. Without one, most servers allow next to no pings."""

    method: str
    with_request: bool


@dataclass(frozen=True)
class _Trial:
    verdict: Literal["tolerated", "refused", "cut short"]
    pings: int = 0
    during_call: bool = False


async def find_ping_tolerance(
    endpoint: Endpoint, seconds: float, call: SilentCall | None, tell: Callable[[str], None]
) -> PingTolerance:
    """Try the intervals that fit in `seconds`, and stop at the shortest that is tolerated."""
    until = time.monotonic() + seconds
    burst = await _try(endpoint, call, _BURST_INTERVAL, _BURST_PINGS)
    if burst.verdict != "refused":
        unlimited = 0.0 if burst.verdict == "tolerated" else None
        return PingTolerance(tolerated=unlimited, refused=None, during_call=burst.during_call)
    tell(f"a burst of {burst.pings} pings drew a GOAWAY")
    trials = {
        interval: asyncio.create_task(_try(endpoint, call, interval, burst.pings))
        for interval in _INTERVALS
        if interval * (burst.pings - 1) <= until - time.monotonic()
    }
    tolerated, refused = None, _BURST_INTERVAL
    try:
        for interval, trial in trials.items():
            verdict = (await trial).verdict
            tell(f"a ping every {format_duration(interval)}: {verdict}")
            if verdict == "tolerated":
                tolerated = interval
                break
            if verdict == "refused":
                refused = interval
    finally:
        for trial in trials.values():
            trial.cancel()
        await asyncio.gather(*trials.values(), return_exceptions=True)
    return PingTolerance(tolerated=tolerated, refused=refused, during_call=burst.during_call)


async def _try(endpoint: Endpoint, call: SilentCall | None, interval: float, pings: int) -> _Trial:
    with contextlib.suppress(ProbeError):
        async with connect(endpoint) as connection:
            if call:
                connection.start_call(call.method, with_request=call.with_request)
            await connection.stays_open(_SETTLE)
            during_call = connection.has_open_call
            sent = 0
            while sent < pings and not connection.ended.done():
                sent += 1
                await connection.ping()
                # The GOAWAY may follow the answer to the ping that drew it.
                await connection.stays_open(interval + _TIMER_SLACK if sent < pings else _SETTLE)
            if not connection.ended.done():
                return _Trial("tolerated", sent, during_call)
            ending = connection.ended.result()
            if ending.code == ErrorCodes.ENHANCE_YOUR_CALM or "too_many_pings" in ending.reason:
                return _Trial("refused", sent, during_call)
    return _Trial("cut short")
