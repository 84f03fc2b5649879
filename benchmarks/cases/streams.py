"""The throughput of one long stream, over raw grpcio."""

from functools import partial

from benchmarks import workloads
from benchmarks.clients import Clients
from benchmarks.table import Rig, Row, Table, times
from benchmarks.timing import interleave

# Long enough that starting the call is lost among its messages.
_TURN = 0.06


def _compare(interface: str, kind: str, size: str, rig: Rig) -> Row:
    with Clients(interface) as clients:
        stubs = clients.raw(rig.backends[:1]), clients.steady(rig.backends[:1])
        batches = [workloads.messages(clients, stub, kind, size) for stub in stubs]
        raw, steady = interleave(batches, rig.seconds, _TURN)
    return {
        "Raw messages/s": f"{1 / raw.wall.median:,.0f}",
        "Steady messages/s": f"{1 / steady.wall.median:,.0f}",
        "Throughput ratio": times(raw.wall.over(steady.wall).median),
        "CPU ratio": times(steady.cpu.over(raw.cpu).median),
    }


TABLE = Table(
    title="Streams",
    method="One stream at a time, as fast as it goes. Target: at least 0.97x the throughput.",
    cases={
        f"stream/{interface}/{kind}/{size}": partial(_compare, interface, kind, size)
        for interface in ("sync", "aio")
        for kind in ("download", "upload", "chat")
        for size in ("100B", "1MB")
    },
)
