"""The rate that blocking calls hold when each has a thread of its own, and a burst backs them up."""

import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks import workloads
from benchmarks.cases.calls import UNARY_FEATURES
from benchmarks.clients import Clients
from benchmarks.table import Rig, Row, Table, times
from benchmarks.timing import Batch

_FIRST_RATE, _STEP, _LAST_RATE = 1000, 250, 20_000
_BURST = 0.08  # of a run: the calls that are due in this share of it come at once
_RECOVERED = 0.02


def _recovers(call: Batch, rate: int, seconds: float) -> bool:
    def timed(due: float) -> float:
        call(1)
        return time.perf_counter() - due

    count, began, futures = round(rate * seconds), time.perf_counter(), []
    with ThreadPoolExecutor(count) as pool:
        for number in range(count):
            due = began + max(number / rate, _BURST * seconds)
            if (wait := due - time.perf_counter()) > 0:
                time.sleep(wait)
            futures.append(pool.submit(timed, due))
    return statistics.median(each.result() for each in futures[-count // 10 :]) < _RECOVERED


def _highest_rate(call: Batch, seconds: float) -> int:
    call(100)
    rates = range(_FIRST_RATE, _LAST_RATE, _STEP)
    return max(itertools.takewhile(lambda rate: _recovers(call, rate, seconds), rates), default=0)


def _compare(settings: dict[str, Any], rig: Rig) -> Row:
    with Clients("sync") as clients:
        stubs = clients.raw(rig.backends[:3]), clients.steady(rig.backends[:3], **settings)
        raw, steady = (
            _highest_rate(workloads.calls(clients, each, "unary", "10B"), rig.seconds) for each in stubs
        )
    return {
        "Raw calls/s": f"{raw:,}",
        "Steady calls/s": f"{steady:,}",
        "Ratio": times(steady / raw) if raw else "",
    }


TABLE = Table(
    title="A thread for each call",
    method=(
        f"Calls start at a fixed rate, but those of the first {_BURST:.0%} of a run come at once. The "
        f"rate is raised by {_STEP} until the last tenth of the calls take over {_RECOVERED * 1000:.0f} "
        f"ms. Target: 0.9x."
    ),
    cases={
        f"burst/{name}": partial(_compare, UNARY_FEATURES.get(name, {}))
        for name in ("default", "on-event", "hedged")
    },
)
