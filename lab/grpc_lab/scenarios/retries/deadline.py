"""The server never answers: one call has a timeout of 0.5 s, and one has none.

A call with no timeout waits for as long as its server lives, on either channel. `default_timeout` (1 s here)
gives such calls a deadline, and the error names that setting.
"""

import math

from grpc_lab.clients.client import grpcio, steady, variant
from grpc_lab.figures import Figure
from grpc_lab.lab import Lab
from grpc_lab.requests import read, write
from grpc_steady import Method, Policy

WITHOUT = Figure("with none, ended after", "seconds", "lower")
WITH = Figure("with 0.5 s, ended after", "seconds")
TIMED_OUT = Figure("timed out", "count")


def run(lab: Lab) -> None:
    server = lab.server(delay="1h")
    policy = Policy(methods={"*": Method(default_timeout=1)})
    with lab.trial(server.address, [grpcio(), variant("steady, defaults"), *steady(policy)]) as trial:
        trial.call(read(timeout=0.5))
        trial.call(write(timeout=None))
        trial.wait(2)
        trial.wait_until(lambda row: row.calls.of("Post"), lab.ours)

    for row in trial.rows:
        row[WITHOUT] = row.calls.of("Post").only.ended
        row[WITH] = row.calls.of("Get").only.ended
        row[TIMED_OUT] = sum(call.code == "DEADLINE_EXCEEDED" for call in row.calls)
    lab.expect(trial.rows, WITH, at_least=0.49)
    lab.expect(trial.rows[:2], WITHOUT, equals=math.inf)
    lab.expect(lab.ours, WITHOUT, at_least=0.99)
    lab.expect(lab.ours, TIMED_OUT, equals=2)
    lab.expect_in_time(trial.rows, WITH, at_most=0.6)
    lab.expect_in_time(lab.ours, WITHOUT, at_most=1.1)
