"""The client replaces its connection every 0.5 s, under writes and a long stream.

grpcio keeps a connection for ever, so it never meets a new server behind an L4 balancer; the steady channel
connects the next one first (200 ms here), and closes the old one only when its last call has ended.
"""

from grpc_lab.clients.client import grpcio, steady
from grpc_lab.figures import CONNECTIONS, FAILED, GAPS, OVER_100_MS, RAN_TWICE, Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import PATIENCE, stream, write
from grpc_steady import Policy

HANDSHAKE = 0.2
STREAM = Figure("2 s stream", "text")


def run(lab: Lab) -> None:
    server = lab.server()
    relay = lab.relay(server, connect_delay=HANDSHAKE)
    with lab.trial(relay.address, [grpcio(), *steady(Policy(connection_lifetime=0.5))]) as trial:
        trial.call(write(timeout=PATIENCE))
        trial.settle()
        connected = trial.mark("the stream starts")
        trial.call(stream(silent_for=2))
        trial.load((write(delay=0.01, timeout=PATIENCE), 100))
        trial.wait(3)
        trial.wait_until(lambda row: len(row.calls.since(connected).connections()) >= 4, lab.ours)

    for row in trial.rows:
        writes = row.calls.of("Post").since(connected)
        row[CONNECTIONS] = len(row.calls.since(connected).connections())
        row[OVER_100_MS] = sum(call.duration > HANDSHAKE / 2 for call in writes)
        row[FAILED] = len(writes.failed)
        row[RAN_TWICE] = writes.ran_twice(server.run_counts())
        row[STREAM] = row.calls.of("Download").only.code
    for row in lab.ours:
        row[GAPS] = row.gaps()
    lab.expect(trial.rows[:1], CONNECTIONS, equals=1)
    lab.expect(lab.ours, CONNECTIONS, at_least=4)
    lab.expect(lab.ours, STREAM, equals="OK")
    lab.expect_in_time(lab.ours, OVER_100_MS, equals=0)
    for figure in (GAPS, FAILED, RAN_TWICE):
        lab.expect(lab.ours, figure, equals=0)
