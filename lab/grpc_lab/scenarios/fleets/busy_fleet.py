"""Many clients keep a few small servers busy, with calls of very different costs.

A call waits behind a long one while another server stands idle, and no client can know which: each sees only
its own calls, and so does a sidecar. One central proxy can know. `Admission` lets the servers say so
themselves. A call's wait is its time less its cost.
"""

from grpc_lab.clients import names
from grpc_lab.figures import FAILED, MEAN, Figure
from grpc_lab.fleet import entrants, sidecars
from grpc_lab.fleet.answers import p99
from grpc_lab.fleet.runs import Run
from grpc_lab.fleet.shape import Shape
from grpc_lab.lab import Lab

CLIENTS = (
    names.ROUND_ROBIN,
    names.ENVOY,
    names.ENVOY_FITTED,
    names.HAPROXY,
    names.ONE_QUEUE,
    names.STEADY,
    names.ADMISSION,
)
P99_WAIT = Figure("p99 wait", "seconds", "lower")
RETRIES = 200  # with 20, calls fail
# Ours may take so many times the figure of another entrant: in every shape, and in the usual one.
NO_WORSE = ((names.ROUND_ROBIN, MEAN, 1), (names.ROUND_ROBIN, P99_WAIT, 1))
TARGETS = (
    (names.ONE_QUEUE, MEAN, 1.1),
    (names.ONE_QUEUE, P99_WAIT, 1.25),
    (names.ENVOY, MEAN, 0.5),
    (names.ENVOY_FITTED, P99_WAIT, 0.5),
)


def run(lab: Lab) -> None:
    shape = lab.use_shape(Shape())
    fitted = entrants.envoy(names.ENVOY_FITTED, lab.envoy, sidecars.retrying(RETRIES, shape.cost / 8))
    field = [
        entrants.ROUND_ROBIN,
        entrants.ONE_QUEUE,
        entrants.envoy(names.ENVOY, lab.envoy, sidecars.Sidecar()),
        entrants.refusing(fitted, effort=2),
        entrants.central(names.HAPROXY, lab.haproxy, "balance leastconn", "timeout queue 1h"),
        entrants.steady(names.STEADY, side="variant"),
        entrants.admitted(),
    ]
    rows = {}
    for each, answers in lab.play([Run(entrant, shape, shape.fleet()) for entrant in field]):
        row = rows[each.entrant.name] = lab.fleet_row(each, answers)
        row[MEAN], row[P99_WAIT], row[FAILED] = answers.mean(), p99(answers.waits()), answers.errors().total()

    lab.expect(lab.ours, FAILED, equals=0)
    for name, figure, times in (*NO_WORSE, *(TARGETS if lab.usual_shape else ())):
        if name in rows:
            lab.expect(lab.ours, figure, at_most=times * rows[name].number(figure))
