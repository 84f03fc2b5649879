"""The server freezes under a silent stream.

Only pings can tell (every 1 s here, with 0.5 s to answer), and grpcio ignores its well-known
`keepalive_timeout_ms` unless `http2.ping_timeout_ms` is set too; `Keepalive` sets both.
"""

import math

from grpc_lab.clients.client import grpcio, pings, steady
from grpc_lab.figures import STATUS, Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import PATIENCE, idle_stream
from grpc_slow.testing import wait_for
from grpc_steady import Keepalive, Method, Policy

NOTICED = Figure("noticed after", "seconds", "lower")


def run(lab: Lab) -> None:
    server = lab.server(max_ping_strikes=0)
    clients = [
        grpcio(),
        grpcio("grpcio, keepalive", [("grpc.keepalive_time_ms", 1000), ("grpc.keepalive_timeout_ms", 500)]),
        grpcio("grpcio, both timeouts", pings(interval=1, timeout=0.5)),
        # With retries, the stream would go on to wait for another backend.
        *steady(Policy(keepalive=Keepalive(interval=1, timeout=0.5), methods={"*": Method(retry=None)})),
    ]
    with lab.trial(server.address, clients) as trial:
        trial.call(idle_stream())
        wait_for(lambda: server.stats().calls >= len(clients), PATIENCE)
        trial.wait(0.3)
        frozen = trial.mark("the server freezes")
        server.freeze()
        trial.wait(2.5)
        trial.wait_until(lambda row: row.calls, trial.rows[2:])

    for row in trial.rows:
        row[NOTICED] = row.calls.only.ended - frozen
        row[STATUS] = row.calls.only.code
    lab.expect(trial.rows[:2], NOTICED, equals=math.inf)
    lab.expect(trial.rows[2:], STATUS, equals="UNAVAILABLE")
    lab.expect_in_time(trial.rows[2:], NOTICED, at_most=1.6)
