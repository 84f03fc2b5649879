"""Ten slow calls, to a server that allows two on a connection.

grpcio queues the other eight without a word, and needs five rounds; the steady channel opens more
connections, up to `max_connections_per_address`.
"""

from grpc_lab.clients.client import grpcio, steady, variant
from grpc_lab.figures import ALL_DONE, CONNECTIONS, FAILED
from grpc_lab.lab import Lab
from grpc_lab.requests import PATIENCE, read
from grpc_steady import Policy


def run(lab: Lab) -> None:
    delay = 0.5 if lab.brief else 5
    server = lab.server(max_concurrent_streams=2, delay=delay)
    clients = [grpcio(), variant("steady, 1 connection", Policy(max_connections_per_address=1)), *steady()]
    with lab.trial(server.address, clients) as trial:
        trial.call(read(timeout=5 * delay + PATIENCE), count=10)

    for row in trial.rows:
        row[ALL_DONE] = row.calls.last_end
        row[CONNECTIONS] = len(row.calls.connections())
        row[FAILED] = len(row.calls.failed)
    lab.expect(trial.rows[:2], ALL_DONE, at_least=5 * delay)
    lab.expect(trial.rows[:2], CONNECTIONS, equals=1)
    lab.expect(lab.ours, CONNECTIONS, at_least=2)
    lab.expect_in_time(trial.rows[:2], ALL_DONE, at_most=5 * delay + 0.4)
    lab.expect_in_time(lab.ours, ALL_DONE, at_most=delay + 0.4)
    lab.expect(trial.rows, FAILED, equals=0)
