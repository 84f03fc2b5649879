"""`kubernetes:///` against a real control plane, with the rights that deploy/ gives.

It runs as a pod of a throwaway cluster that has no kubelet, and owns 10.244.0.0/24. On its PATH:

    kubectl                             as the cluster's admin
    fake-pod add NAME IP LABEL [ZONE]   also: unready, terminate and remove NAME
    cluster freeze|thaw|stop|start      for the API server
"""

import itertools
import re
import shlex
import shutil
import threading
import time

import pytest

from checks.running import ROOT, run
from grpc_slow.testing import wait_for
from grpc_steady._resolver.schemes.kubernetes import api, watcher
from tests.harness.clients import STYLES
from tests.harness.helpers import numbers, shares
from tests.harness.load import Load
from tests.resolver.listening import Listener, listed

pytestmark = pytest.mark.timeout(600)  # an emulated API server takes a minute to start

TARGET = "kubernetes:///slow:grpc"
PATIENCE = 60
NUMBERS = itertools.count(1)


def act_as(account):
    (api.ACCOUNT / "token").write_text(run("kubectl", "create", "token", account))


@pytest.fixture(scope="module", autouse=True)
def deployed():
    assert shutil.which("fake-pod"), "this check changes its cluster, and runs only in a throwaway one"
    run("kubectl", "apply", "--filename", ROOT / "deploy")
    act_as("steady")


class Pods:
    def __init__(self, kit):
        self._kit, self.running, self.all = kit, [], []

    def add(self, *zone):
        number = next(NUMBERS)
        server = self._kit.server(
            in_process=True, name=f"pod-{number}", host=f"10.244.0.{number}", port=50051
        )
        run("fake-pod", "add", server.name, server.host, "app.kubernetes.io/name=slow", *zone)
        self.running.append(server)
        self.all.append(server)
        return server

    def remove(self, server):
        run("fake-pod", "remove", server.name)
        self.running.remove(server)


@pytest.fixture
def pods(slow_kit):
    pods = Pods(slow_kit)
    yield pods
    for server in pods.running.copy():
        pods.remove(server)
    with Listener(TARGET) as listener:
        listener.until_error("no ready pod", PATIENCE)


@pytest.fixture
def connect(pods):
    clients = []

    def connect(style="future"):
        clients.append(STYLES[style]([], TARGET, None))
        until_answered_by(clients[-1], pods.running[-1])
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


def until_answered_by(client, server):
    wait_for(lambda: client.get(wait_for_ready=True, timeout=PATIENCE).server == server.name, PATIENCE)


def until_error(client, phrase):
    wait_for(lambda: phrase in (client.snapshot().lookup_error or ""), PATIENCE)


def test_the_error_for_missing_rights_says_all_that_is_needed(pods, tmp_path):
    server = pods.add()
    act_as("client")
    try:
        with Listener(TARGET) as listener:
            error = listener.until_error("403", PATIENCE).error
            role, binding = re.search(r"Role: (\{.*\}) and bind it: (.*)", error).groups()
            (tmp_path / "role.yaml").write_text(role)
            run("kubectl", "apply", "--filename", tmp_path / "role.yaml")
            run(*shlex.split(binding))
            listener.until_listed(server.address, timeout=PATIENCE)
    finally:
        act_as("steady")


def test_a_new_pod_gets_calls_and_an_unready_one_does_not(pods, connect):
    """It prints the time from the event, as another watcher gets it, to the pod's first answer."""
    pods.add()
    client, observer, events = connect(), api.Api(api.server_address()), []

    def observe():
        path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
        for event in observer.stream(path, {"watch": "true"}, 10 * PATIENCE):
            events.append((time.monotonic(), str(event)))
            if f"'{pods.all[-1].host}'" in events[-1][1] and len(pods.all) == 6:
                return

    threading.Thread(target=observe, daemon=True).start()
    wait_for(lambda: events, PATIENCE)
    for _ in range(5):
        until_answered_by(client, new := pods.add())
        answered = time.monotonic()
        told = wait_for(lambda new=new: [at for at, text in events if f"'{new.host}'" in text])[0]
        print(f"{new.name} answered {(answered - told) * 1000:.0f} ms after its event")
    run("fake-pod", "unready", new.name)
    wait_for(lambda: new.address not in client.snapshot().addresses, PATIENCE)
    assert new.name not in shares(client, 50)


def test_a_terminating_pod_gets_no_new_call_and_finishes_its_open_one(pods, connect):
    old = pods.add()
    client = connect()
    stream = client.download(count=20, size=500_000)
    first = next(stream)
    until_answered_by(client, new := pods.add())
    with Listener(TARGET) as listener:
        run("fake-pod", "terminate", old.name)
        assert len(listener.until_listed(new.address, timeout=PATIENCE).endpoints) == 2
    wait_for(lambda: old.address not in client.snapshot().addresses)
    assert shares(client, 50) == {new.name: 50}
    pods.remove(old)
    assert numbers([first, *stream]) == list(range(20))


@pytest.mark.parametrize("style", ["future", "aio"])
def test_a_rollout_with_no_pause_loses_no_call(pods, connect, style):
    old = [pods.add() for _ in range(3)]
    client = connect(style)
    with Load(client, rate=50, delay=0.2) as load:
        for server in old:
            pods.add()
            run("fake-pod", "terminate", server.name)
            server.drain()  # SIGTERM comes at once
            pods.remove(server)
        load.more(10)
    load.assert_flawless(*pods.all)
    print(f"{len(load.replies)} calls, half of them writes, and none failed")


def test_zones_and_their_hints_reach_the_endpoints(pods):
    patch = '{"spec": {"trafficDistribution": "PreferSameZone"}}'
    run("kubectl", "patch", "service", "slow", "--patch", patch)
    zones = {pods.add(zone).address: zone for zone in ("eu-1a", "eu-1b")}
    with Listener(TARGET) as listener:
        heard = listener.until_listed(*zones, timeout=PATIENCE)
    assert {each.addresses[0]: each.zone for each in heard.endpoints} == zones


def test_a_service_or_a_port_that_does_not_exist_is_named(pods):
    pods.add()
    for target, phrase in (("none:grpc", "does not exist"), ("slow:80", "grpc (50051)")):
        with Listener(f"kubernetes:///{target}") as listener:
            assert not listed(listener.until_error(phrase, PATIENCE))


@pytest.mark.parametrize(
    ("fault", "cure", "phrase"), [("freeze", "thaw", "did not answer"), ("stop", "start", "failed")]
)
def test_an_api_server_that_is_away_fails_no_call(pods, connect, monkeypatch, fault, cure, phrase):
    monkeypatch.setattr(watcher, "WATCH_SECONDS", (2, 2))
    pods.add()
    client = connect()
    with Load(client, rate=10) as load:
        run("cluster", fault)
        try:
            until_error(client, phrase)
        finally:
            run("cluster", cure)
        until_answered_by(client, pods.add())
    load.assert_flawless(*pods.all)
    assert client.snapshot().lookup_error is None
