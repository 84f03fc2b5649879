"""Every server is restarted in turn with SIGTERM, under reads and writes.

grpcio stays until the server stops, and in some runs loses the calls that race with that; the steady
channel is sent away beforehand by `grpc_steady.server`, with proof that a refused write did not run.
"""

from functools import partial

from grpc_lab.calls import server_letter
from grpc_lab.clients.client import grpcio, steady
from grpc_lab.figures import FAILED, RAN_TWICE, SLOWEST
from grpc_lab.lab import Lab
from grpc_lab.requests import PATIENCE, read, write
from grpc_lab.results import Row


def run(lab: Lab) -> None:
    cluster = lab.cluster(3, delay="20ms", drain_notice="1s")
    with lab.trial(cluster.target, [grpcio(), *steady()]) as trial:
        trial.load((read(timeout=PATIENCE), 25), (write(timeout=PATIENCE), 75))
        trial.wait_until(lambda row: len(row.calls.shares()) == len(cluster), lab.ours)
        trial.wait(0.5)
        for server in cluster:
            letter = server_letter(server.name)
            trial.mark(f"{letter} restarts")
            server.drain()
            server.restart()
            trial.wait_until(partial(answered, letter, trial.now), lab.ours)

    for row in trial.rows:
        row[FAILED] = len(row.calls.failed)
        row[RAN_TWICE] = row.calls.ran_twice(cluster.run_counts())
        row[SLOWEST] = row.calls.percentile(100)
    lab.expect(lab.ours, FAILED, equals=0)
    lab.expect(lab.ours, RAN_TWICE, equals=0)


def answered(server: str, since: float, row: Row) -> bool:
    return bool(row.calls.since(since).answered_by(server))
