"""What a channel costs when it is made, left idle and closed."""

import statistics
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice

from benchmarks import workloads
from benchmarks.clients import Clients
from benchmarks.echo import EchoStub
from benchmarks.table import Rig, Row, Table, millis, times
from benchmarks.timing import interleave

_BACKENDS = 32
_CHANNELS = 1000
_CLOSES = 3
_SETTLE = 0.3

_Open = Callable[[Sequence[str]], EchoStub]


def _make_use_close(interface: str, rig: Rig) -> Row:
    with Clients(interface) as clients:

        def cycles(open_channel: _Open, count: int) -> None:
            for _ in range(count):
                workloads.calls(clients, open_channel(rig.backends[:1]), "unary", "10B")(1)
                clients.close_channels()

        raw, steady = interleave([partial(cycles, clients.raw), partial(cycles, clients.steady)], rig.seconds)
    return {
        "Raw": millis(raw.wall.median),
        "Steady": millis(steady.wall.median),
        "Target": f"1.5x; it is {times(steady.wall.over(raw.wall).median)}",
    }


def _connect_all(clients: Clients, open_channel: _Open, rig: Rig) -> None:
    workloads.calls(clients, open_channel(rig.backends[:_BACKENDS]), "unary", "10B")(_BACKENDS)
    if open_channel == clients.steady:
        clients.wait_for_connections(_BACKENDS)
    clients.pause(_SETTLE)


def _close(interface: str, rig: Rig) -> Row:
    with Clients(interface) as clients:

        def once(open_channel: _Open) -> float:
            _connect_all(clients, open_channel, rig)
            start = time.perf_counter()
            clients.close_channels()
            return time.perf_counter() - start

        raw, steady = zip(*((once(clients.raw), once(clients.steady)) for _ in range(_CLOSES)), strict=True)
    return {
        "Raw": millis(statistics.median(raw)),
        "Steady": millis(statistics.median(steady)),
        "Target": "under 500 ms",
    }


def _idle(interface: str, rig: Rig, *, many: bool = False) -> Row:
    with Clients(interface) as clients:

        def share_of_a_core(open_channel: _Open) -> str:
            threads = threading.active_count()
            if many:
                for backend in islice(cycle(rig.backends), _CHANNELS):
                    workloads.calls(clients, open_channel([backend]), "unary", "10B")(1)
                clients.pause(2 * _SETTLE)
            else:
                _connect_all(clients, open_channel, rig)
            wall, cpu = time.perf_counter(), time.process_time()
            clients.pause(rig.seconds)
            share = (time.process_time() - cpu) / (time.perf_counter() - wall)
            threads = threading.active_count() - threads
            clients.close_channels()
            return f"{share:.2%} of a core, threads: {threads}"

        return {
            "Raw": share_of_a_core(clients.raw),
            "Steady": share_of_a_core(clients.steady),
            "Target": "under 0.5%, and one thread",
        }


_CASES: dict[str, Callable[[str, Rig], Row]] = {
    "make-use-close": _make_use_close,
    "close": _close,
    "idle": _idle,
    "idle-channels": partial(_idle, many=True),
}

TABLE = Table(
    title="A channel's life",
    method=(
        f"`make-use-close` is one call to one backend. `idle-channels` are {_CHANNELS:,} with one "
        f"backend each. The others have {_BACKENDS} connected backends."
    ),
    cases={
        f"{name}/{interface}": partial(case, interface)
        for name, case in _CASES.items()
        for interface in ("sync", "aio")
    },
)
