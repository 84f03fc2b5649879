"""A client pings every second, and the server was not told to allow it.

An untouched server tolerates a ping every five minutes. At the third strike it ends the connection and the
calls on it. The steady channel's default stays within that; forced to ping faster, it warns once and slows
down.
"""

from grpc_lab.clients.client import grpcio, pings, steady, variant
from grpc_lab.figures import CAUSE, STATUS, Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import write
from grpc_steady import Cause, Keepalive, Policy, explain
from grpc_steady.events import KeepaliveSlowed

WARNINGS = Figure("warnings", "count")


def run(lab: Lab) -> None:
    server = lab.server()
    clients = [
        grpcio("grpcio, pings", pings(interval=1, timeout=1)),
        variant("steady, pings", Policy(keepalive=Keepalive(interval=1, timeout=1))),
        *steady(),
    ]
    with lab.trial(server.address, clients) as trial:
        trial.call(write(delay=7, timeout=10))

    for row in trial.rows:
        call = row.calls.only
        row[STATUS] = call.code
        row[CAUSE] = explain(call.error).cause.value if call.error else ""
        row[WARNINGS] = len(row.heard(KeepaliveSlowed))
    lab.expect(trial.rows[:2], CAUSE, equals=Cause.TOO_MANY_PINGS.value)
    lab.expect(trial.rows[1:2], WARNINGS, equals=1)
    lab.expect(lab.ours, STATUS, equals="OK")
