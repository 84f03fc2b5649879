"""Each server caches 20 of 120 keys, and a miss costs ten times a hit.

Calls that ignore their key mostly miss. Hashing sends each key to one server, until one key is too hot for
its server: a plain ring then queues without end, and the rest pass the server over. The cell `spread` pools
three runs, because how evenly a hash deals out 120 keys is luck.
"""

from collections import defaultdict
from dataclasses import replace

from grpc_lab.clients import names
from grpc_lab.figures import FAILED, MEAN, P99, Figure
from grpc_lab.fleet import entrants, sidecars
from grpc_lab.fleet.answers import Answers
from grpc_lab.fleet.callers import KEY_HEADER
from grpc_lab.fleet.runs import Run
from grpc_lab.fleet.shape import Shape
from grpc_lab.lab import Lab
from grpc_lab.scenarios import fleets
from grpc_steady import Method, Policy

FLAGS = (*fleets.FLAGS, "cells")
HAPROXY_FITTED = "haproxy-fitted"
CLIENTS = (
    names.ROUND_ROBIN,
    names.ONE_QUEUE,
    names.ENVOY,
    names.ENVOY_FITTED,
    names.HAPROXY,
    HAPROXY_FITTED,
    names.STEADY,
)
SPREAD, HOT = CELLS = ("spread", "hot-key")
HITS = Figure("cache hits", "share", "higher")
CACHE, DRAWS = 20, 3
# A server with this percentage of the mean load is passed over: for each proxy, the best for the hot key.
ENVOY_BOUND, HAPROXY_BOUND = 110, 200


def run(lab: Lab) -> None:
    # The load counts every call as a miss.
    shape = lab.use_shape(Shape(costs="equal", cost=0.1, load=1.1, warm_up=8, duration=10))
    shape = replace(shape, keys=CACHE * shape.backends)
    # The hot key's hits alone are nearly all that its server can do.
    hot = replace(shape, cost=2 * shape.cost, load=2 * shape.load, hot_share=0.7)
    fleet = [replace(backend, cache=CACHE) for backend in shape.fleet()]
    by_key = [f"balance hdr({KEY_HEADER})", "hash-type consistent", "timeout queue 1h"]
    blind = [entrants.ROUND_ROBIN, entrants.ONE_QUEUE]
    hashing = [
        entrants.envoy(names.ENVOY, lab.envoy, sidecars.ring_hash()),
        entrants.envoy(names.ENVOY_FITTED, lab.envoy, sidecars.ring_hash(ENVOY_BOUND)),
        entrants.central(names.HAPROXY, lab.haproxy, *by_key),
        entrants.central(HAPROXY_FITTED, lab.haproxy, *by_key, f"hash-balance-factor {HAPROXY_BOUND}"),
        entrants.steady(names.STEADY, Policy(methods={"*": Method(affinity=KEY_HEADER)})),
    ]
    runs = [Run(entrant, shape, fleet, SPREAD) for entrant in blind]
    runs += [
        Run(entrant, replace(shape, seed=shape.seed + draw), fleet, SPREAD)
        for draw in range(DRAWS)
        for entrant in hashing
    ]
    runs += [Run(entrant, hot, fleet, HOT) for entrant in (*blind, *hashing)]

    first_runs: dict[tuple[str, str], Run] = {}
    pooled: defaultdict[tuple[str, str], Answers] = defaultdict(Answers)
    for each, answers in lab.play(runs):
        first_runs.setdefault((each.case, each.entrant.name), each)
        pooled[each.case, each.entrant.name] += answers
    rows = {}
    for key, answers in pooled.items():
        row = rows[key] = lab.fleet_row(first_runs[key], answers)
        row[HITS], row[MEAN], row[P99] = answers.share(lambda a: a.hit), answers.mean(), answers.p99()
        row[FAILED] = answers.errors().total()

    lab.expect(lab.ours, FAILED, equals=0)
    if ours := rows.get((SPREAD, names.STEADY)):
        lab.expect([ours], HITS, at_least=0.93)
    for name in (names.ENVOY, names.ROUND_ROBIN):
        if (ours := rows.get((HOT, names.STEADY))) and (peer := rows.get((HOT, name))):
            lab.expect([ours], P99, at_most=peer.number(P99))
