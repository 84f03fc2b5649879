"""The network silently drops a busy connection.

Nothing tells the client, and TCP would go on trying for minutes. Pings notice within their interval and
timeout, if the server allows them that often. By default the steady channel replaces a connection on which
several calls in a row are about to run out of time, which asks nothing of the server. `Heartbeat()` asks with
a small call of its own (given 0.2 s here), and so need not wait for that.
"""

import math

from grpc_lab.clients.client import grpcio, pings, steady, variant
from grpc_lab.figures import FAILED, Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import write
from grpc_steady import Heartbeat, Keepalive, Policy

RECOVERED = Figure("answers again after", "seconds", "lower")


def run(lab: Lab) -> None:
    relay = lab.relay(lab.server(max_ping_strikes=0))
    clients = [
        grpcio(),
        grpcio("grpcio, pings", pings(interval=1, timeout=1)),
        variant("steady, pings", Policy(keepalive=Keepalive(interval=1, timeout=1))),
        variant("steady, heartbeat", Policy(heartbeat=Heartbeat(timeout=0.2))),
        *steady(),
    ]
    with lab.trial(relay.address, clients) as trial:
        trial.load((write(), 20))
        trial.wait(1)
        relay.forget()
        lost = trial.mark("the connections vanish")
        trial.wait(3)

    for row in trial.rows:
        row[RECOVERED] = row.calls.since(lost).good.first_end - lost
        row[FAILED] = len(row.calls.failed)
    lab.expect(trial.rows[:1], RECOVERED, equals=math.inf)
    lab.expect(trial.rows[1:3], RECOVERED, at_most=2.5)
    lab.expect(trial.rows[3:4], RECOVERED, at_most=0.5)
    for figure in (RECOVERED, FAILED):
        lab.expect(lab.ours, figure, at_most=trial.rows[1].number(figure))
