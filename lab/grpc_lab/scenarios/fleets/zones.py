"""Servers and clients are in three zones, and traffic between zones is billed.

Round robin sends two calls of three to another zone. With `Policy(zone=...)` they stay at home while it has
room. They spill over when every client is in one zone and brings half again as much work as that zone can do,
and they move when the zone's servers are killed. The calls are reads, so those that the kill cuts are sent
again. A client can tell that untouched servers are full only when some of its calls queue; `Admission` says
so at once.
"""

from dataclasses import replace
from functools import partial

from grpc_lab.clients import names
from grpc_lab.figures import FAILED, MEAN, P99, Figure
from grpc_lab.fleet import entrants
from grpc_lab.fleet.answers import Answer
from grpc_lab.fleet.runs import Run
from grpc_lab.fleet.shape import Shape
from grpc_lab.lab import Lab
from grpc_lab.scenarios import fleets
from grpc_steady import Method, Policy

FLAGS = (*(flag for flag in fleets.FLAGS if flag != "backends"), "cells")
CLIENTS = (names.ROUND_ROBIN, names.STEADY, names.ADMISSION)
CALM, CROWDED, LOST = CELLS = ("calm", "overloaded", "lost")
ZONES = ("a", "b", "c")
LOCAL = Figure("stayed in their zone", "share")


def run(lab: Lab) -> None:
    shape = lab.use_shape(Shape(callers=6, workers=4, costs="equal", cost=0.1, load=0.5, duration=12))
    fleet = [replace(backend, zone=ZONES[number // 2]) for number, backend in enumerate(shape.fleet())]
    reads = Policy(methods={"*": Method(idempotent=True)})
    field = [entrants.ROUND_ROBIN, entrants.steady(names.STEADY, reads), entrants.admitted(reads)]
    kill = (ZONES[0], shape.warm_up + shape.measured / 3)
    runs = [
        *(Run(entrant, shape, fleet, CALM, ZONES) for entrant in field),
        *(Run(entrant, shape, fleet, CROWDED, ZONES[:1]) for entrant in field),
        *(Run(entrant, shape, fleet, LOST, ZONES, loses=kill) for entrant in field),
    ]
    rows = {}
    for each, answers in lab.play(runs):
        row = rows[each.case, each.entrant.name] = lab.fleet_row(each, answers)
        row[LOCAL] = answers.share(partial(stayed, each))
        row[MEAN], row[P99], row[FAILED] = answers.mean(), answers.p99(), answers.errors().total()

    lab.expect(lab.ours, FAILED, equals=0)
    lab.expect([row for row in lab.ours if row.case == CALM], LOCAL, at_least=0.9)
    # The crowded zone has room for two calls of three, and should still get most of that.
    crowded = [row for row in lab.ours if row.case == CROWDED]
    lab.expect(crowded, LOCAL, at_least=0.5)
    if plain := rows.get((CROWDED, names.ROUND_ROBIN)):
        lab.expect(crowded, MEAN, at_most=1.15 * plain.number(MEAN))


def stayed(run: Run, answer: Answer) -> bool:
    return run.fleet[answer.backend].zone == run.zone_of(answer.caller)
