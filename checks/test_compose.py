"""docs/docker.md, on a real engine and with the real grpcurl. The tests share one `up`, and run in order."""

import json
import os
import re
import time

import pytest

from checks.running import ROOT, run
from grpc_slow.testing import wait_for

pytestmark = pytest.mark.timeout(900)  # the first build fetches everything

PUBLISHED = "127.0.0.1:50051"
FAILED_CALL = re.compile(r"call (\d+): (?!OK)(\w+)")


def compose(*arguments):
    return run("docker", "compose", "--project-name", "grpc-steady-check", *arguments, cwd=ROOT)


def log(service="client"):
    return compose("logs", "--no-log-prefix", service)


def inspect(service):
    return json.loads(run("docker", "inspect", *compose("ps", "--all", "--quiet", service).split()))


def addresses(service):
    networks = (each["NetworkSettings"]["Networks"].values() for each in inspect(service))
    return {f"{network['IPAddress']}:50051" for [network] in networks}


def backends_since(mark):
    return set(re.findall(r"OK in .* backend (\S+),", log()[mark:]))


@pytest.fixture(scope="module", autouse=True)
def started_at():
    try:
        compose("up", "--build", "--detach")
        yield time.monotonic()
    finally:
        print(compose("logs", "--timestamps"))
        compose("down", "--timeout", "1", "--rmi", "local")


def test_the_log_shows_all_four_things_within_30_seconds(started_at):
    wanted = ["retry after UNAVAILABLE", "DEADLINE_EXCEEDED", "GOAWAY from the server", "look-up changed: -"]
    while (missing := [each for each in wanted if each not in log()]) and time.monotonic() < started_at + 30:
        time.sleep(0.5)
    assert not missing, log()
    assert len(backends_since(0)) >= 2


def test_a_write_that_finds_a_server_busy_goes_to_another():
    wait_for(lambda: re.search(r"\(server full\)\n(.*\n)*.*call \d+: OK .* 2 attempts", log("neighbour")), 60)
    assert not FAILED_CALL.findall(log("neighbour"))


def test_the_servers_are_healthy_and_not_root():
    for service in ("server", "replica"):
        wait_for(lambda: inspect(service)[0]["State"]["Health"]["Status"] == "healthy", 30)  # noqa: B023
    assert compose("exec", "-T", "server", "id", "-u").strip() == "65532"
    assert wait_for(lambda: inspect("guest")[0]["State"]["Status"] == "exited", 30)
    assert inspect("guest")[0]["State"]["ExitCode"] == 0


def test_the_port_is_published_on_loopback_only():
    assert compose("port", "server", "50051").split() == [PUBLISHED]


def test_grpcurl_lists_describes_and_calls():
    assert "slow.v1.Slow" in run("grpcurl", "-plaintext", PUBLISHED, "list").split()
    assert "rpc Download" in run("grpcurl", "-plaintext", PUBLISHED, "describe", "slow.v1.Slow")
    assert '"SERVING"' in run("grpcurl", "-plaintext", PUBLISHED, "grpc.health.v1.Health/Check")
    began = time.monotonic()
    reply = run("grpcurl", "-plaintext", "-d", '{"delay": "2s"}', PUBLISHED, "slow.v1.Slow/Get")
    assert json.loads(reply)["attempt"] == 1
    assert time.monotonic() - began >= 2


def test_added_replicas_get_calls_and_drain_without_loss():
    mark = len(log())
    compose("up", "--detach", "--no-recreate", "--scale", "replica=4", "replica")
    replicas = addresses("replica")
    assert len(replicas) == 4
    wait_for(lambda: replicas <= backends_since(mark), 120)

    compose("stop", "replica")
    assert [each["State"]["ExitCode"] for each in inspect("replica")] == [0] * 4
    mark = len(log())
    wait_for(lambda: backends_since(mark) == addresses("server"), 30)
    # Only every fourth request is meant to fail.
    assert {(int(n) % 4, code) for n, code in FAILED_CALL.findall(log())} == {(0, "DEADLINE_EXCEEDED")}


def test_the_client_stops_cleanly():
    compose("stop", "client")
    assert inspect("client")[0]["State"]["ExitCode"] == 0
    assert "summary:" in log()


def test_the_lab_runs_and_writes_its_report(tmp_path):
    volume = ["--user", str(os.getuid()), "--volume", f"{tmp_path}:/out"]
    compose("run", "--build", "--rm", "-T", *volume, "lab", "run", "failover", "--report", "/out/report.html")
    assert "failover" in (tmp_path / "report.html").read_text()
