"""The channel's side of `Admission`, against real servers."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial

import grpc
import pytest

import grpc_steady
from grpc_slow.testing import Certificates, wait_for
from grpc_slow.v1.slow_pb2 import PostRequest, Reply
from grpc_steady import Hedge, Method, events
from grpc_steady._call import search
from grpc_steady._support import wire
from grpc_steady.server.events import Refused
from tests.harness.helpers import fails, with_futures
from tests.harness.load import Load
from tests.server.admitting import AdmittingServer
from tests.server.calls import ms, slow_stub

both_kinds = pytest.mark.parametrize("kind", ["sync", "aio"])


@pytest.fixture(autouse=True)
def on_any_machine(monkeypatch):
    """A slow machine would make the channel give up places, as it should."""
    monkeypatch.setattr(search, "_ROUND_TRIPS_IN_A_CALL", 0)
    monkeypatch.setattr(search, "_PATIENCE_IN_ROUND_TRIPS", 0)
    monkeypatch.setattr(search, "_LONG_LINE", 10**6)
    monkeypatch.setattr(search, "_RECENT", 60)
    monkeypatch.setattr(search, "_LEAST_PLACE_LIFE", 60)


@pytest.fixture
def fleet():
    """`fleet(3)` are servers of one worker."""
    with ExitStack() as stack:
        yield lambda count, kind="sync", **settings: [
            stack.enter_context(closing(AdmittingServer(kind, **settings))) for _ in range(count)
        ]


def full_fleet(fleet, connect, count=3, kind="sync", **policy):
    servers = fleet(count, kind)
    client = connect(servers, **policy)
    connections = count * policy.get("connections_per_address", 1)
    client.ready(connections)
    for _ in range(connections if connections > count else 0):  # more than one search would get to know
        client.post()
    for server in servers:
        server.occupy()
    return servers, client


def wait_for_places(servers, places=1):
    for server in servers:
        server.wait_for_load(places=places, waiting=0)


def writes(servers):
    return Counter(request for server in servers for request in server.ran if request not in (b"hold", b""))


def refusals(servers):
    return [event for server in servers for event in server.events if type(event) is Refused]


@with_futures
@both_kinds
def test_every_write_goes_to_the_server_that_has_room_and_runs_once(kind, fleet, connect):
    servers = *full, free = fleet(3, kind)
    client = connect(servers)
    client.ready(3)
    for server in full:
        server.occupy()
    replies = [client.post(id=str(number)) for number in range(30)]
    assert {(reply.server, reply.attempt) for reply in replies} == {(free.address, 1)}
    assert writes(servers) == {str(number).encode(): 1 for number in range(30)}
    assert not client.events(events.Eject)


@with_futures
@both_kinds
@pytest.mark.parametrize("connections", [1, 2])
def test_a_call_waits_in_all_lines_and_goes_to_the_first_free_worker(kind, connections, fleet, connect):
    servers, client = full_fleet(
        fleet, connect, kind=kind, connections_per_address=connections, balance="round_robin"
    )
    for server in servers:
        call = client.start("Post", id=server.address)
        wait_for_places(servers)
        server.release(b"hold")
        assert call.result().server == server.address
        wait_for_places(servers, 0)
        server.occupy()
    assert set(writes(servers).values()) == {1}


@pytest.mark.parametrize("style", ["future", "aio"])
@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_a_caller_that_leaves_gives_up_its_places(ending, fleet, connect):
    servers, client = full_fleet(fleet, connect)
    call = client.start("Post", id="x")
    wait_for_places(servers)
    call.cancel() if ending == "cancel" else client.close()
    wait_for_places(servers, 0)
    assert not writes(servers)


def test_a_call_that_finds_no_worker_in_time_is_refused_without_the_trailer(fleet, connect):
    servers, client = full_fleet(fleet, connect, kind="aio")
    for server in servers:
        server.admission._desk._line._last_chance = lambda call: call.deadline - 0.5
    with fails("RESOURCE_EXHAUSTED", "in time for the deadline") as caught:
        client.post(id="x", timeout=0.8)
    assert not tuple(caught.value.trailing_metadata())
    assert not writes(servers)


def test_with_one_server_only_the_first_call_is_refused_before_it_waits(fleet, connect):
    (server,), client = full_fleet(fleet, connect, 1)
    calls = []
    for number in range(3):
        calls.append(client.start("Post", id=str(number)))
        server.wait_for_load(waiting=number + 1, places=0)
    server.release()
    assert [call.result().id for call in calls] == ["0", "1", "2"]
    assert len(refusals([server])) == 1


def test_a_large_request_asks_before_it_is_sent(fleet, connect):
    servers, client = full_fleet(fleet, connect)
    small = client.start("Post", id="small")
    wait_for_places(servers)
    before, large = len(refusals(servers)), client.start("Post", id="large", payload=bytes(3_000_000))
    wait_for_places(servers, 2)
    assert len(refusals(servers)) == before
    servers[0].release()
    assert {call.result().id for call in (small, large)} == {"small", "large"}


def test_a_call_with_an_affinity_key_waits_for_its_own_server(fleet, connect):
    servers = fleet(3)
    client = connect(servers, methods={"*": Method(affinity="user")})
    client.ready(3)
    address = client.post(metadata=[("user", "a")]).server
    own = next(server for server in servers if server.address == address)
    own.occupy()
    call = client.start("Post", metadata=[("user", "a")])
    own.wait_for_load(waiting=1)
    own.release()
    assert call.result().server == address


def test_a_hedge_that_is_refused_leaves_the_first_attempt_running(servers, connect):
    backends = servers(2, workers=1)
    client = connect(backends, follow=True, methods={"*/Get": Method(hedge=Hedge(delay=0.02))})
    client.ready(2)
    with slow_stub(backends[0].address) as stub:
        held = stub.Post.future(PostRequest(id="held", delay=ms(60_000)))
        wait_for(lambda: backends[0].runs("held"))
        assert [client.get(id=name, delay=0.2).server for name in "xy"] == ["b", "b"]
        held.cancel()
    refused = client.events(events.Attempt, code=grpc.StatusCode.RESOURCE_EXHAUSTED)
    assert "hedge" in {attempt.kind for attempt in refused}
    assert backends[1].run_counts() == {"x": 1, "y": 1}


def test_a_server_without_admission_sees_none_of_it_and_gets_only_its_share(fleet, scripted, connect):
    seen = []

    def post(request, context):
        seen.append({key for key, _ in context.invocation_metadata()})
        return Reply(server="plain")

    servers = fleet(2)
    client = connect([*servers, scripted(Post=post)], balance="round_robin")
    client.ready(3)
    for _ in range(6):
        client.post()
    servers[0].occupy()
    shares = Counter(client.post().server for _ in range(30))
    assert shares == {servers[1].address: 20, "plain": 10}
    assert seen == [{"user-agent"}] * 12


@pytest.mark.parametrize("factory", [grpc.insecure_channel, grpc_steady.insecure_channel])
def test_a_refusal_that_a_handler_relays_never_makes_a_write_run_twice(factory, fleet, scripted, connect):
    (behind,), runs = fleet(1, max_waiting=0), []
    behind.occupy()

    def post(request, context):
        runs.append(request.id)
        try:
            return onward.unary_unary("/own.Service/Work")(b"x", metadata=context.invocation_metadata())
        except grpc.RpcError as error:
            context.set_trailing_metadata(error.trailing_metadata())
            context.abort(error.code(), error.details())

    with factory(behind.address, [("grpc.primary_user_agent", wire.user_agent("f" * 16))]) as onward:
        with fails("RESOURCE_EXHAUSTED", "did not run"):
            connect([scripted(Post=post), scripted(Post=post)]).post(id="x")
        assert runs == ["x"]


def test_places_that_auth_turns_away_are_not_taken_again(fleet, connect):
    turned_away = []

    class ByMethod(grpc.ServerInterceptor):
        def intercept_service(self, continuation, details):
            if details.method != wire.PLACE_METHOD:
                return continuation(details)
            turned_away.append(dict(details.invocation_metadata)["key"])
            return grpc.unary_unary_rpc_method_handler(
                lambda _, context: context.abort(grpc.StatusCode.PERMISSION_DENIED, "")
            )

    servers = fleet(2, interceptors=lambda _, admission: [ByMethod(), admission])
    client = connect(servers)
    client.ready(2)
    for server in servers:
        server.occupy()
    calls = []
    for number in range(1, 4):
        calls.append(client.start("Post", metadata=[("key", "mine")]))
        wait_for(lambda: sum(server.admission.load().waiting for server in servers) == number)  # noqa: B023
    for server in servers:
        server.release()
    assert all(call.result() for call in calls)
    assert turned_away == ["mine"] * 2


def test_places_go_over_tls_with_the_calls_credentials(fleet):
    class Auth(grpc.ServerInterceptor):
        def intercept_service(self, continuation, details):
            return (
                continuation(details)
                if ("authorization", "Bearer a") in details.invocation_metadata
                else None
            )

    with Certificates() as certificates:
        identity = certificates.server.key.read_bytes(), certificates.server.cert.read_bytes()
        servers = fleet(
            2,
            credentials=grpc.ssl_server_credentials([identity]),
            interceptors=lambda _, admission: [Auth(), admission],
        )
        target = "ipv4:" + ",".join(server.address for server in servers)
        options, token = [("grpc.default_authority", "localhost")], grpc.access_token_call_credentials("a")
        with grpc_steady.secure_channel(target, certificates.channel_credentials(), options) as channel:
            work = channel.unary_unary("/own.Service/Work")
            calls = [work.future(b"hold", credentials=token)]
            wait_for(lambda: sum(each.state == "ready" for each in channel.snapshot().connections) == 2)
            calls.append(work.future(b"hold", credentials=token))
            wait_for(lambda: all(server.ran for server in servers))
            calls.append(work.future(b"x", credentials=token))
            wait_for_places(servers)
            for server in servers:
                server.release()
            assert [call.result() for call in calls] == [b"hold", b"hold", b"x"]


def test_a_call_whose_places_are_on_frozen_servers_goes_on_without_them(kit, connect):
    backends = [kit.server(workers=1, name=name) for name in "ab"]
    client = connect(backends, follow=True)
    client.ready(2)
    held = [client.start("Post", id="held", delay=0.8) for _ in backends]
    wait_for(lambda: all(backend.runs("held") for backend in backends))
    call = client.start("Post", id="x")
    wait_for(lambda: len(client.events(events.Retrying, reason="server full")) >= 2)
    backends[0].freeze()
    assert call.result().server == "b"
    backends[0].thaw()
    assert all(each.result() for each in held)


def test_a_busy_fleet_loses_no_call_to_a_drain(servers, connect):
    backends = servers(3, workers=1)
    client = connect(backends)
    client.ready(3)
    with Load(client, "Post", rate=100, delay=0.025) as load:
        load.more(30)
        backends[0].drain()
    load.assert_flawless(*backends)


def test_a_large_request_to_a_method_that_does_not_count_waits_for_no_worker(fleet, connect):
    servers = fleet(2)
    client = connect(servers).ready(2)
    for server in servers:
        server.occupy()
    small = client.start("Post", id="small")
    wait_for_places(servers)
    with fails("UNIMPLEMENTED"):  # so it has reached a server
        client.start("Get", payload=bytes(100_000)).result()
    wait_for_places(servers)
    servers[0].release()
    assert small.result().id == "small"


def test_places_use_up_none_of_a_servers_concurrent_calls(fleet, connect, monkeypatch):
    monkeypatch.setattr(grpc, "server", partial(grpc.server, maximum_concurrent_rpcs=3))
    servers, client = full_fleet(fleet, connect)
    calls = []
    for number in range(4):
        calls.append(client.start("Post", id=str(number)))
        wait_for_places(servers, number + 1)
    servers[0].release()
    assert [call.result().id for call in calls] == list("0123")


CALLER = """
import sys, grpc_steady
from grpc_steady._call import search
search._ROUND_TRIPS_IN_A_CALL = search._PATIENCE_IN_ROUND_TRIPS = 0
search._LONG_LINE = search._LEAST_PLACE_LIFE = 1000
channel = grpc_steady.insecure_channel(sys.argv[1])
while not sys.stdin.readline().strip():
    print(sum(each.state == "ready" for each in channel.snapshot().connections), flush=True)
    channel.unary_unary("/own.Service/Work")(b"")
channel.unary_unary("/own.Service/Work")(b"lost")
"""


@both_kinds
@pytest.mark.parametrize("style", ["sync"])
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_process_that_stops_with_places_delays_the_next_caller_only_briefly(kind, fate, fleet, connect):
    servers = fleet(2, kind)
    command = [sys.executable, "-c", CALLER, "ipv4:" + ",".join(server.address for server in servers)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: print(file=process.stdin, flush=True) or process.stdout.readline() == "2\n")
            client = connect(servers).ready(2)
            for server in servers:
                server.occupy()
            print("call", file=process.stdin, flush=True)
            wait_for_places(servers)
            call = client.start("Post", id="next")
            wait_for_places(servers, 2)
            process.send_signal(fate)
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
            for server in servers:
                server.release()
            assert call.result().id == "next"
            wait_for_places(servers, 0)
        finally:
            process.kill()
    assert writes(servers) == {b"next": 1}


def test_a_call_with_a_place_at_a_server_that_drains_runs_once_elsewhere(fleet, connect):
    drains = []

    def interceptors(module, admission):
        drains.append(module.Drain(notice=0))
        return [drains[-1], admission]

    leaving, staying = servers = fleet(2, "aio", interceptors=interceptors)
    client = connect(servers).ready(2)
    for server in servers:
        server.occupy()
    call = client.start("Post", id="x")
    wait_for_places(servers)
    leaving.background.run(drains[0].give_notice())
    leaving.release()
    leaving.wait_for_load(running=0, places=0)
    staying.release()
    assert call.result().server == staying.address
    assert writes(servers) == {b"x": 1}


def test_a_service_configs_ring_hash_keeps_each_key_on_one_server(fleet, connect):
    config = {"loadBalancingConfig": [{"ring_hash_experimental": {"requestHashHeader": "x-user"}}]}
    servers = fleet(3)
    by_config = connect(servers, options=[("grpc.service_config", json.dumps(config))]).ready(3)
    by_policy = connect(servers[::-1], methods={"*": Method(affinity="x-user")}).ready(3)
    owners = [
        {client.post(metadata=[("x-user", str(user))]).server for client in (by_config, by_config, by_policy)}
        for user in range(30)
    ]
    assert {len(each) for each in owners} == {1}
    assert len(set().union(*owners)) > 1


def test_a_call_leaves_its_zone_only_when_the_servers_there_are_full(fleet, connect):
    *near, far = fleet(3)
    endpoints = [grpc_steady.Endpoint(each.address, zone="a") for each in near]
    endpoints.append(grpc_steady.Endpoint(far.address, zone="b"))
    client = connect("orders", resolver=lambda: endpoints, zone="a").ready(3)
    near[0].occupy()
    client.post()
    client.post()
    assert not far.ran
    near[1].occupy()
    assert client.post(timeout=10).server == far.address
