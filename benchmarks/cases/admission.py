"""What `Admission` costs a server that has room, and what it does for fleets too large to start."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.admitting import METHOD
from benchmarks.clients import Clients
from benchmarks.fleet_model import Figures, Shape, World
from benchmarks.processes import cpu_seconds, serving
from benchmarks.table import Rig, Row, Table, micros, millis, times
from benchmarks.timing import interleave
from benchmarks.workloads import CALLERS, TIMEOUT

_TURN = 0.1


def _cost(kind: str, rig: Rig) -> Row:
    with serving("benchmarks.admitting", kind) as (pid, addresses), Clients("aio") as clients:
        calls: Counter[Any] = Counter()
        cpu: dict[Any, float] = {}

        def batch(method: Any, count: int) -> None:
            before = cpu_seconds(pid)
            clients.concurrently(partial(method, b"x", timeout=TIMEOUT), CALLERS, count)
            calls[method] += count
            cpu[method] = cpu.get(method, 0) + cpu_seconds(pid) - before

        methods = [clients.raw([each], lambda channel: channel.unary_unary(METHOD)) for each in addresses]
        bare, admitting = interleave([partial(batch, method) for method in methods], 4 * rig.seconds, _TURN)
    return {
        "Bare calls/s": f"{1 / bare.wall.median:,.0f}",
        "Admission calls/s": f"{1 / admitting.wall.median:,.0f}",
        "Ratio": times(bare.wall.over(admitting.wall).median),
        "Bare CPU": micros(cpu[methods[0]] / calls[methods[0]]),
        "Admission CPU": micros(cpu[methods[1]] / calls[methods[1]]),
    }


def _both(figures: Figures) -> str:
    return f"{millis(figures.mean)} / {millis(figures.p99_wait)}"


def _simulate(shape: Shape, rig: Rig) -> Row:
    world = World(shape)
    ours = world.run()
    one_queue = replace(shape, servers=1, workers=shape.servers * shape.workers)
    return {
        "Round robin": _both(World(shape, steady=False).run()),
        "Admission": _both(ours),
        "One queue": _both(World(one_queue, steady=False).run()),
        "Failed": str(ours.outcomes.total() - ours.outcomes["ok"]),
        "Streams a call": f"{world.streams / shape.calls:.1f}",
    }


COST_TABLE = Table(
    title="A server with Admission that has room",
    method=(
        f"A handler that does nothing, and {CALLERS} callers in one process. CPU is the server's, for each "
        "call. Target: at least 0.95x the calls a second."
    ),
    cases={f"admission/room/{kind}": partial(_cost, kind) for kind in ("sync", "aio")},
)

FLEET_TABLE = Table(
    title="Simulated fleets",
    method=(
        "Clients by servers, with the real rules at both ends on a simulated clock: two workers each, 80% "
        "load, log-normal costs of 80 ms, a round trip of 2 ms, and at most 32 connections for each client. "
        "Mean / p99 wait."
    ),
    cases={
        "admission/fleet/24x6": partial(_simulate, Shape(calls=30_000, warm_up=3)),
        "admission/fleet/1000x1000": partial(
            _simulate, Shape(clients=1000, servers=1000, calls=200_000, warm_up=3)
        ),
    },
)
