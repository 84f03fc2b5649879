"""The load and its record, against a real server."""

import shutil
from contextlib import closing

import pytest

from grpc_lab.calls import STILL_OPEN
from grpc_lab.clients import envoy, names
from grpc_lab.clients.callers import Loop
from grpc_lab.clients.client import grpcio, steady
from grpc_lab.clients.rivals import HEDGED_READS, rivals
from grpc_lab.requests import idle_stream, read, write
from grpc_lab.trial import Trial
from grpc_lab.workload import Workload
from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Failure


@pytest.fixture
def loop():
    with closing(Loop()) as loop:
        yield loop


@pytest.fixture
def server(kit):
    return kit.server(in_process=True, name="server-2")


@pytest.mark.parametrize("client", [grpcio(), *steady()], ids=lambda client: client.name)
def test_load_goes_on_while_nothing_is_answered(client, server, loop):
    with Trial(server.address, [client], loop) as trial:
        trial.load((read(delay=3600, timeout=None), 100))
        wait_for(lambda: server.stats().open_calls >= 20)
        stopped = trial.now

    due = sorted(call.start for call in trial.row.calls)
    assert due[-1] > stopped - 1 / 100
    assert due == pytest.approx([due[0] + tick / 100 for tick in range(len(due))])
    assert {call.code for call in trial.row.calls} == {STILL_OPEN}


def test_every_client_gets_every_call_and_each_write_its_own_id(server, loop):
    with Trial(server.address, [grpcio(), *steady()], loop) as trial:
        trial.call(write(timeout=10), count=2)
        trial.call(read(timeout=10, failure=Failure(status="NOT_FOUND")))
        trial.call(idle_stream())

    for row in trial.rows:
        assert sorted((call.method, call.code, call.server) for call in row.calls) == [
            ("Download", STILL_OPEN, ""),
            ("Get", "NOT_FOUND", ""),
            ("Post", "OK", "B"),
            ("Post", "OK", "B"),
        ]
    assert list(server.run_counts().values()) == [1] * 6


def test_idle_streams_leave_a_servers_workers_free(kit, loop):
    server = kit.server(in_process=True, name="server-1", workers=1)
    with Trial(server.address, [grpcio()], loop) as trial:
        trial.call(idle_stream())
        wait_for(lambda: server.stats().open_calls == 1)
        trial.call(read(delay=0.001, timeout=10))

    assert {call.method: call.code for call in trial.row.calls} == {"Download": STILL_OPEN, "Get": "OK"}


@pytest.mark.parametrize("name", [names.TUNED, names.ENVOY, names.ENVOY_FITTED])
def test_a_tuned_peer_saves_reads_and_never_repeats_writes(name, kit, loop):
    """A setting that a peer ignored would make it look worse than it is."""
    clients = {
        client.name: client for client in rivals(Workload(latency=0.1), shutil.which("envoy"), HEDGED_READS)
    }
    if names.proxy_of(name) and not shutil.which("envoy"):
        pytest.skip("Envoy is not on PATH")
    cluster = kit.cluster(2, in_process=True)
    with Trial(cluster.target, [clients[name]], loop) as trial:

        def both_have_answered():
            trial.call(read(timeout=10))
            trial.settle()
            return len(trial.row.calls.shares()) == 2

        wait_for(both_have_answered)
        cluster[0].set_faults(delay=3600)
        cluster[1].set_faults(method="*/Post", lose_reply=True)
        stalled = trial.now
        trial.call(read(timeout=10), count=2)
        trial.settle()  # the failing writes can make Envoy eject the one backend that answers reads
        trial.call(write(timeout=0.3), count=4)

    calls = trial.row.calls.since(stalled)
    assert [call.server for call in calls.of("Get")] == ["B", "B"]
    assert len(calls.failed) == 4
    assert calls.ran_twice(cluster.run_counts()) == 0


def test_an_envoy_that_does_not_start_is_quoted(tmp_path):
    program = tmp_path / "envoy"
    program.write_text("#!/bin/sh\necho unknown field >&2\nexit 1\n")
    program.chmod(0o755)
    with pytest.raises(envoy.EnvoyError, match="did not start: unknown field"):
        envoy.running(program, {}).__enter__()
