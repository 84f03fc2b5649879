"""The server ends each connection after 1 s, and a handshake takes 200 ms.

After the server's GOAWAY, calls wait for a new handshake; with a `connection_lifetime` below the server's
limit (0.5 s here), the steady channel has the next connection ready first.
"""

from grpc_lab.clients.client import grpcio, steady, variant
from grpc_lab.figures import CONNECTIONS, FAILED, GAPS, OVER_100_MS, SLOWEST, Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import PATIENCE, write
from grpc_steady import Policy

HANDSHAKE = 0.2
AHEAD = Figure("replaced ahead", "count")


def run(lab: Lab) -> None:
    relay = lab.relay(
        lab.server(max_connection_age="1s", max_connection_age_grace=PATIENCE), connect_delay=HANDSHAKE
    )
    clients = [grpcio(), variant("steady, defaults"), *steady(Policy(connection_lifetime=0.5))]
    with lab.trial(relay.address, clients) as trial:
        trial.call(write(timeout=PATIENCE))
        trial.settle()
        connected = trial.now
        trial.load((write(timeout=PATIENCE), 50))
        trial.wait(3)
        trial.wait_until(lambda row: row.closes("lifetime"), lab.ours)

    for row in trial.rows:
        calls = row.calls.since(connected)
        row[OVER_100_MS] = sum(call.duration > HANDSHAKE / 2 for call in calls)
        row[SLOWEST] = calls.percentile(100)
        row[CONNECTIONS] = len(calls.connections())
        row[FAILED] = len(calls.failed)
    for row in trial.rows[1:]:
        row[AHEAD], row[GAPS] = row.closes("lifetime"), row.gaps()
    lab.expect(lab.ours, AHEAD, at_least=1)
    # On a busy machine the server's clock can truly win the race.
    lab.expect_in_time(trial.rows[:1], OVER_100_MS, at_least=1)
    lab.expect_in_time(lab.ours, OVER_100_MS, equals=0)
    lab.expect_in_time(lab.ours, GAPS, equals=0)
    lab.expect(trial.rows[1:], FAILED, equals=0)
