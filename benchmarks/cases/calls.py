"""The cost of one healthy call, over raw grpcio."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import workloads
from benchmarks.clients import Clients
from benchmarks.echo import EchoStub
from benchmarks.processes import serving
from benchmarks.table import Rig, Row, Table, micros, times
from benchmarks.timing import interleave
from grpc_steady import Endpoint, Hedge, Method, Policy, Retry

IDEMPOTENT = Policy(methods={"*": Method(idempotent=True)})

_SHAPES = [
    *(("sync", kind) for kind in workloads.KINDS),
    ("future", "unary"),
    ("future", "upload"),
    *(("aio", kind) for kind in workloads.KINDS),
]
_KEY = (("x-key", "one"),)
_CONFIG = '[targets."*"]\ndns_refresh = "1s"\n\n[targets."*".methods."*"]\nidempotent = true\n'
UNARY_FEATURES: dict[str, dict[str, Any]] = {
    "no-timeout": {"options": {"timeout": None}},
    "metadata": {"options": {"metadata": _KEY}},
    "affinity": {"options": {"metadata": _KEY}, "policy": Policy(methods={"*": Method(affinity="x-key")})},
    "max-calls": {"policy": Policy(max_calls=100)},
    "adaptive": {"policy": Policy(max_calls="adaptive")},
    "hedged": {"policy": Policy(methods={"*": Method(idempotent=True, hedge=Hedge())})},
    "on-event": {"on_event": lambda event: None},
    "retried-write": {"policy": Policy(methods={"*": Method(retry=Retry(non_idempotent=True))})},
}


def _row(clients: Clients, stubs: Sequence[EchoStub], kind: str, size: str, rig: Rig, **options: Any) -> Row:
    raw, steady = interleave(
        [workloads.calls(clients, each, kind, size, **options) for each in stubs], rig.seconds
    )
    return {
        "Raw CPU": micros(raw.cpu.median),
        "Steady CPU": micros(steady.cpu.median),
        "CPU ratio": times(steady.cpu.over(raw.cpu).median),
        "Raw latency": micros(raw.wall.median),
        "Added latency": micros(steady.wall.minus(raw.wall).median),
    }


def _compare(
    interface: str, kind: str, size: str, rig: Rig, options: dict[str, Any] | None = None, **settings: Any
) -> Row:
    with Clients(interface) as clients:
        stubs = clients.raw(rig.backends[:3]), clients.steady(rig.backends[:3], **settings)
        return _row(clients, stubs, kind, size, rig, **options or {})


def _installed(interface: str, rig: Rig) -> Row:
    with TemporaryDirectory() as folder, Clients(interface) as clients:
        config = Path(folder, "steady.toml")
        config.write_text(_CONFIG)
        stubs = clients.raw(rig.backends[:3]), clients.installed(rig.backends[:3], config)
        return _row(clients, stubs, "unary", "10B", rig)


def _zoned(interface: str, rig: Rig) -> Row:
    zones = ("near", "near", "near", "far")
    endpoints = [Endpoint((address,), zone=zone) for address, zone in zip(rig.backends, zones, strict=False)]
    with Clients(interface) as clients:
        steady = clients.steady([], resolver=endpoints.copy, policy=Policy(zone="near"))
        return _row(clients, (clients.raw(rig.backends[:3]), steady), "unary", "10B", rig)


def _admitted(interface: str, rig: Rig) -> Row:
    with serving("benchmarks.admitting", "aio") as (_, addresses), Clients(interface) as clients:
        return _row(clients, (clients.raw(addresses[1:]), clients.steady(addresses[1:])), "unary", "10B", rig)


TABLE = Table(
    title="One call, default policy",
    method=(
        "Sequential calls with one message each way, over three addresses (raw grpcio with round robin). "
        "Both pass the same timeout. Targets: 1.05x the CPU for unary calls, and 1.08x for streams."
    ),
    cases={
        f"call/{interface}/{kind}/{size}": partial(_compare, interface, kind, size)
        for interface, kind in _SHAPES
        for size in ("10B", "1KB", "100KB", "3MB")
    },
)

FEATURES_TABLE = Table(
    title="One call of 10 B, other settings",
    method=(
        "As above. `on-event` has a hook that does nothing, and no hedge of `hedged` is due. "
        "`installed` is under `install()` with a config file. In `admitted` both call one server whose "
        "`Admission` has room."
    ),
    cases={
        **{
            f"{feature}/{interface}/unary": partial(_compare, interface, "unary", "10B", **keywords)
            for feature, keywords in UNARY_FEATURES.items()
            for interface in ("sync", "future", "aio")
        },
        **{
            f"{feature}/{interface}/unary": partial(case, interface)
            for feature, case in {"installed": _installed, "zone": _zoned, "admitted": _admitted}.items()
            for interface in ("sync", "future", "aio")
        },
        **{
            f"idempotent/{interface}/{kind}": partial(_compare, interface, kind, "10B", policy=IDEMPOTENT)
            for interface in ("sync", "aio")
            for kind in ("unary", "chat")
        },
    },
)
