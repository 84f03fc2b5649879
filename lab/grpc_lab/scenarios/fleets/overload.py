"""The busy fleet gets more work than it can do, and calls have a deadline.

Queues grow until most calls are answered after their callers have left. The cure is to refuse early what
cannot be served in time: on the servers with `Admission`, or in each client with `max_calls="adaptive"`. The
fitted peers keep no queue to speak of, which suits overload, and fails calls in any burst at a lower load.
"""

from grpc_lab.clients import names
from grpc_lab.figures import Figure
from grpc_lab.fleet import entrants, sidecars
from grpc_lab.fleet.runs import Entrant, Run
from grpc_lab.fleet.shape import Shape
from grpc_lab.lab import Lab
from grpc_steady import Policy

ENVOY_ADAPTIVE, HAPROXY_FITTED, ADAPTIVE = "envoy-adaptive", "haproxy-fitted", "steady-adaptive"
CLIENTS = (
    *(names.ROUND_ROBIN, names.ONE_QUEUE, names.ENVOY, ENVOY_ADAPTIVE, names.ENVOY_FITTED),
    *(names.HAPROXY, HAPROXY_FITTED, names.STEADY, ADAPTIVE, names.ADMISSION),
)
GOOD = Figure("good calls a second", "count", "higher")
MEAN = Figure("their mean", "seconds", "lower")
LATE = Figure("ran out of time", "share", "lower")


def run(lab: Lab) -> None:
    shape = lab.use_shape(Shape(load=1.5, deadline=1, warm_up=6))

    def central(name: str, longest_wait: float) -> Entrant:
        return entrants.central(
            name, lab.haproxy, "balance leastconn", f"timeout queue {longest_wait * 1000:.0f}ms"
        )

    field = [
        entrants.ROUND_ROBIN,
        entrants.ONE_QUEUE,
        entrants.envoy(names.ENVOY, lab.envoy, sidecars.Sidecar()),
        entrants.envoy(ENVOY_ADAPTIVE, lab.envoy, sidecars.adaptive(least=1)),
        entrants.refusing(entrants.envoy(names.ENVOY_FITTED, lab.envoy, sidecars.retrying(2, 0)), effort=1.5),
        central(names.HAPROXY, 0.3 * shape.deadline),
        central(HAPROXY_FITTED, shape.cost / 2),
        entrants.steady(names.STEADY, side="variant"),
        entrants.steady(ADAPTIVE, Policy(max_calls="adaptive")),
        entrants.admitted(),
    ]
    rows = {}
    for each, answers in lab.play([Run(entrant, shape, shape.fleet()) for entrant in field]):
        row = rows[each.entrant.name] = lab.fleet_row(each, answers)
        row[GOOD], row[MEAN] = len(answers.good) / shape.measured, answers.mean()
        row[LATE] = answers.errors()["DEADLINE_EXCEEDED"] / max(1, len(answers))

    admission = [row for row in lab.ours if row.name == names.ADMISSION]
    if plain := rows.get(names.ROUND_ROBIN):
        lab.expect(admission, GOOD, at_least=(1.4 if lab.usual_shape else 1) * plain.number(GOOD))
    if not lab.usual_shape:
        return
    # Half of what the fitted peers take is less than a call's own cost.
    if means := [rows[name].number(MEAN) for name in (ENVOY_ADAPTIVE, names.HAPROXY) if name in rows]:
        lab.expect(admission, MEAN, at_most=min(means) / 2)
    if (ours := rows.get(ADAPTIVE)) and (peer := rows.get(ENVOY_ADAPTIVE)):
        lab.expect([ours], GOOD, at_least=peer.number(GOOD))
        lab.expect([ours], MEAN, at_most=peer.number(MEAN))
