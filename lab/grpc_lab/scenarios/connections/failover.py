"""The only server is killed, and DNS points to another.

grpcio leaves 30 s between look-ups and fails every call until then; the steady channel asks at once, holds
calls for the moment that takes, and sends the lost reads again.
"""

from grpc_lab.clients.client import grpcio, steady
from grpc_lab.figures import FAILED_READS, Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import PATIENCE, read

MOVED = Figure("B in use after", "seconds", "lower")


def run(lab: Lab) -> None:
    cluster = lab.cluster(2, ttl=600, delay="5ms")
    old, new = cluster
    cluster.publish(old)
    with lab.trial(cluster.target, [grpcio(), *steady()]) as trial:
        trial.load((read(timeout=PATIENCE), 50))
        trial.wait_until(lambda row: row.calls.good)
        trial.wait(1)
        cluster.publish(new)
        killed = trial.mark("A is killed, DNS has B")
        old.kill()
        trial.wait(2)

    for row in trial.rows:
        row[MOVED] = row.calls.answered_by("B").first_end - killed
        row[FAILED_READS] = len(row.calls.failed)
    lab.expect(trial.rows[:1], FAILED_READS, at_least=50)
    lab.expect_in_time(lab.ours, MOVED, at_most=0.1)
    lab.expect(lab.ours, FAILED_READS, equals=0)
