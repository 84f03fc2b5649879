"""DNS changes while the old server is healthy.

grpcio looks a name up again only when a connection breaks, so it never sees the new servers; the steady
channel asks every `dns_refresh` (1 s here), whatever the TTL (600 s here).
"""

import math

from grpc_lab.clients.client import grpcio, steady
from grpc_lab.figures import FAILED, Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import PATIENCE, read
from grpc_steady import Policy

REFRESH = 1.0
SWAPPED_IN = Figure("C in use after", "seconds", "lower")
ADDED = Figure("B in use after", "seconds", "lower")
USED = Figure("servers used", "count")


def run(lab: Lab) -> None:
    cluster = lab.cluster(3, ttl=600)
    a, b, c = cluster
    cluster.publish(a)
    with lab.trial(cluster.target, [grpcio(), *steady(Policy(dns_refresh=REFRESH))]) as trial:
        trial.load((read(timeout=PATIENCE), 50))
        trial.wait_until(lambda row: row.calls.good)
        trial.wait(0.5)
        added = trial.mark("DNS adds B")
        cluster.publish(a, b)
        trial.wait(REFRESH + 0.6)
        trial.wait_until(lambda row: row.calls.answered_by("B"), lab.ours)
        swapped = trial.mark("DNS has only C")
        cluster.publish(c)
        trial.wait(REFRESH + 0.6)
        trial.wait_until(lambda row: row.calls.answered_by("C"), lab.ours)

    for row in trial.rows:
        row[SWAPPED_IN] = row.calls.answered_by("C").first_end - swapped
        row[ADDED] = row.calls.answered_by("B").first_end - added
        row[USED] = len(row.calls.shares())
        row[FAILED] = len(row.calls.failed)
    for figure in (SWAPPED_IN, ADDED):
        lab.expect(trial.rows[:1], figure, equals=math.inf)
        lab.expect_in_time(lab.ours, figure, at_most=REFRESH + 0.5)
    lab.expect(lab.ours, USED, equals=3)
    lab.expect(lab.ours, FAILED, equals=0)
