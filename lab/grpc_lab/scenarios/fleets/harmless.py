"""The default channel beside round robin, where cleverness tends to lose.

Round robin is hard to beat among equal servers, and a client that learns can learn the wrong thing. In no
cell may the steady channel's mean or p99 be more than 10% above round robin's, beyond the noise between two
runs of round robin. Times are those of the calls that succeed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

import grpc

from grpc_lab.clients import names
from grpc_lab.figures import FAILED, MEAN, P99, Figure
from grpc_lab.fleet.answers import Answers, noise
from grpc_lab.fleet.backends import Spell
from grpc_lab.fleet.entrants import ROUND_ROBIN, steady
from grpc_lab.fleet.runs import Run
from grpc_lab.fleet.shape import Shape
from grpc_lab.lab import Lab

FLAGS = ("cells", "duration", "seed")
MARGIN = 1.1
LEAST_NOISE = 0.001  # an event loop's timers are no finer
STATISTICS = {MEAN: Answers.mean, P99: Answers.p99}
NOISE = {figure: Figure(f"{figure.name} noise", "seconds") for figure in STATISTICS}
RATIO = {figure: Figure(f"{figure.name} ratio", "ratio") for figure in STATISTICS}


def cell(*changes: dict[str, Any], **shape: Any) -> tuple[Shape, Sequence[dict[str, Any]]]:
    """`changes` are to the first backends."""
    usual = Shape(backends=3, callers=1, costs="equal", cost=0.06, warm_up=2, duration=16)
    return replace(usual, **shape), changes


CELLS = {
    "idle": cell(cost=0.01, workers=8, load=0.015),
    "one-client": cell(workers=1, cost=0.04, load=0.85),
    "many-clients": cell(backends=4, workers=1, callers=20, cost=0.05, load=0.85),
    "mixed-costs": cell(callers=8, costs="mixed", cost=0.08),
    "skewed-costs": cell(backends=6, callers=24, costs="skewed", cost=0.12),
    "aio-servers": cell(callers=8, costs="skewed", cost=0.07, aio_servers=True),
    "unequal": cell(backends=4, callers=8, unequal=1.5, load=0.65),
    "distances": cell({"round_trip": 0.06}, {"round_trip": 0.02}, workers=1, callers=4, cost=0.04, load=0.75),
    "one-near": cell(*[{"round_trip": 0.1}] * 2, workers=1, callers=8, cost=0.03, load=0.65),
    "cold": cell({"spell": Spell(end=1, slowness=8)}, callers=2, load=0.75, warm_up=6, duration=12),
    "fast-refuser": cell(
        {"spell": Spell(refusal=grpc.StatusCode.RESOURCE_EXHAUSTED)},
        workers=8,
        costs="mixed",
        cost=0.1,
        load=0.25,
    ),
    "blip": cell(
        *({"spell": Spell(start=1, end=end, refusal=grpc.StatusCode.UNAVAILABLE)} for end in (2, 2.4)),
        backends=2,
        cost=0.05,
        load=0.75,
        warm_up=6,
        duration=12,
    ),
}


def run(lab: Lab) -> None:
    runs = []
    for name, (usual, changes) in CELLS.items():
        shape = lab.reshape(usual)
        fleet = shape.fleet()
        for number, change in enumerate(changes):
            fleet[number] = replace(fleet[number], **change)
        runs += [Run(ROUND_ROBIN, shape, fleet, name)] * 2
        runs += [Run(steady(names.AIO), shape, fleet, name)]
        runs += [Run(steady(names.SYNC), replace(shape, sync=True), fleet, name)]

    for (plain, first), (_, second), *ours in batched(lab.play(runs), 4, strict=True):
        both = Answers(first + second)
        mark = lab.fleet_row(plain, both)
        for figure, statistic in STATISTICS.items():
            mark[figure] = statistic(both)
        mark[FAILED] = failed = both.errors().total() / 2
        for figure, statistic in STATISTICS.items():
            mark[NOISE[figure]] = max(LEAST_NOISE, noise(statistic, first, second))
        for each, answers in ours:
            row = lab.fleet_row(each, answers)
            row[FAILED] = answers.errors().total()
            lab.expect([row], FAILED, at_most=math.floor(MARGIN * failed))
            for figure, statistic in STATISTICS.items():
                row[figure] = statistic(answers)
                row[RATIO[figure]] = row.number(figure) / mark.number(figure)
                lab.expect([row], figure, at_most=MARGIN * mark.number(figure) + mark.number(NOISE[figure]))
