"""`kubernetes:///` against a stand-in for the API server."""

import json
from itertools import pairwise

import pytest

from grpc_slow.testing import wait_for
from grpc_steady._resolver import watching
from grpc_steady._resolver.schemes.kubernetes import api, watcher
from grpc_steady._resolver.target import parse_target
from grpc_steady.events import Lookup
from tests.harness.helpers import fails, numbers, reach, shares
from tests.harness.load import Load
from tests.resolver.api_server import ApiServer, a_slice, pod
from tests.resolver.listening import Listener, listed

TARGET = "kubernetes:///orders:grpc"
A, B = "10.0.0.1", "10.0.0.2"


@pytest.fixture
def cluster(kit, tmp_path, monkeypatch):
    certificates = kit.certificates("127.0.0.1")
    server = ApiServer(certificates.server)
    for name, text in {
        "token": "first\n",
        "namespace": "shop",
        "ca.crt": certificates.ca.read_text(),
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(api, "ACCOUNT", tmp_path)
    monkeypatch.setattr(watching, "FIRST_PAUSE", 0.005)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    server.put(a_slice("a", pod(A)))
    yield server
    server.close()


@pytest.fixture
def listener(cluster):
    with Listener(TARGET) as listener:
        listener.until_listed(f"{A}:1")
        wait_for(lambda: cluster.watches)
        yield listener


def serving(name, server, **conditions):
    return a_slice(name, pod(server.host, **conditions), ports=[("grpc", server.port)])


@pytest.mark.parametrize(
    ("target", "namespace", "name_for_tls"),
    [
        ("orders", "shop", "orders"),
        ("Orders.Billing:GRPC", "billing", "Orders.Billing"),
        ("orders.billing.svc.cluster.local.:1", "billing", "orders.billing.svc.cluster.local:1"),
    ],
)
def test_targets(cluster, target, namespace, name_for_tls):
    with Listener(f"kubernetes:///{target}") as listener:
        listener.until_listed(f"{A}:1")
    [request] = cluster.lists()
    assert request.path == f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
    assert request.query == {"labelSelector": "kubernetes.io/service-name=orders"}
    assert parse_target(f"kubernetes:///{target}").server_name == name_for_tls


@pytest.mark.parametrize("rest", ["//orders:1", "///", "///a.b.c:1", "///a,b=c", "///a.b%2F..:1", "///a:0"])
def test_a_wrong_target_is_refused(rest):
    with pytest.raises(ValueError, match=r"service\.namespace:port|1 to 65535"):
        parse_target(f"kubernetes:{rest}")


def test_channels_share_one_watch_and_follow_it_past_any_proxy(cluster, connect, servers, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    old, new = servers(2)
    cluster.put(serving("a", old))
    clients = [connect(TARGET).ready() for _ in range(2)]
    cluster.put(serving("b", new), "ADDED")
    cluster.put(serving("a", old), "DELETED")
    for client in clients:
        reach(client, new)
        wait_for(lambda client=client: client.snapshot().addresses == (new.address,))
    assert len(cluster.requests) == 2


def test_a_terminating_pod_gets_calls_only_until_another_is_ready(cluster, connect, servers):
    old, new = servers(2)
    cluster.put(serving("a", old))
    client = connect(TARGET).ready()
    stream = client.download(count=20, size=500_000)
    first = next(stream)
    cluster.put(serving("a", old, ready=False, terminating=True))
    wait_for(lambda: client.events(Lookup, addresses=(), removed=(old.address,)))
    assert client.post().server == old.name
    cluster.put(serving("b", new), "ADDED")
    reach(client, new)
    assert shares(client, 20) == {new.name: 20}
    cluster.put(serving("a", old), "DELETED")
    assert numbers([first, *stream]) == list(range(20))


def test_a_rollout_with_no_pause_loses_no_call(cluster, connect, servers):
    pods = servers(4, drain_notice=0.1)
    cluster.put(serving("a", pods[0]))
    with Load(connect(TARGET), delay=0.02) as load:
        for old, new in pairwise(pods):
            cluster.put(serving(new.name, new), "ADDED")
            cluster.put(serving(old.name, old, ready=False, terminating=True))
            old.drain()
            cluster.put(serving(old.name, old), "DELETED")
        load.more(5)
    load.assert_flawless(*pods)


def test_a_watch_that_ends_is_taken_up_from_its_bookmark_with_the_new_token(cluster, listener):
    (api.ACCOUNT / "token").write_text("second")
    cluster.history += [b"never sent"] * 4
    cluster.send(b'{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "5"}}}\n')
    cluster.send(b"")
    wait_for(lambda: len(cluster.watches) == 2)
    cluster.put(a_slice("a", pod(B)))
    listener.until_listed(f"{B}:1")
    assert [request.token for request in cluster.requests] == ["Bearer first"] * 2 + ["Bearer second"]
    assert [heard.error for heard in listener.heard] == [None, None]


def test_a_version_that_is_too_old_makes_it_list_again_without_complaint(cluster, listener):
    cluster.slices = {"b": a_slice("b", pod(B))}
    cluster.send(b'{"type": "ERROR", "object": {"code": 410, "message": "too old"}}\n')
    listener.until_listed(f"{B}:1")
    assert not any(heard.error for heard in listener.heard)


FORBIDDEN = json.dumps({"message": 'User "system:serviceaccount:web:front" cannot list'}).encode()


@pytest.mark.parametrize(
    ("refusal", "phrases"),
    [
        ((403, FORBIDDEN), ["kind: Role", "namespace: shop", "[list, watch]", "--serviceaccount web:front"]),
        ((401, b'{"message": "Unauthorized\\u001b"}'), ["401 Unauthorized\\x1b"]),
        ((502, b"<html>"), ["502 Bad Gateway"]),
        ((200, b"<html>"), ["other than EndpointSlices"]),
        ((200, b"[" * 100_000), ["other than EndpointSlices"]),
        ((200, b'{"items": [{"metadata": 1}]}'), ["other than EndpointSlices"]),
    ],
    ids=["403", "401", "502", "html", "deep", "shape"],
)
def test_a_bad_answer_keeps_the_endpoints_until_a_good_one_comes(cluster, listener, refusal, phrases):
    cluster.refusal = refusal
    cluster.send(b"")
    for phrase in phrases:
        assert listed(listener.until_error(phrase)) == {f"{A}:1"}
    cluster.put(a_slice("a", pod(B)))
    cluster.refusal = None
    listener.until_listed(f"{B}:1")


def test_an_event_past_the_limit_is_refused(cluster, listener, monkeypatch):
    monkeypatch.setattr(api, "MAX_EVENT_BYTES", 1000)
    cluster.put(a_slice("a", pod(A)))  # the read that is under way has the old limit
    cluster.send(b" " * 2000)
    wait_for(lambda: any("sent more than" in (heard.error or "") for heard in listener.heard))


def test_a_frozen_server_is_noticed_by_its_silence(cluster, monkeypatch):
    monkeypatch.setattr(watcher, "WATCH_SECONDS", (0, 0))
    monkeypatch.setattr(api, "ANSWER_WITHIN", 0.2)
    with Listener(TARGET) as listener:
        listener.until(listed)
        cluster.running.clear()
        assert listed(listener.until_error("did not answer in time")) == {f"{A}:1"}
        cluster.put(a_slice("a", pod(B)))
        cluster.running.set()
        listener.until_listed(f"{B}:1")


def test_a_failing_backend_renews_a_watch_only_if_that_has_long_been_quiet(cluster, listener, monkeypatch):
    listener.resolver.look_again()
    cluster.put(a_slice("a", pod(B)))
    listener.until_listed(f"{B}:1")
    assert len(cluster.watches) == 1
    monkeypatch.setattr(watcher, "SUSPECT_AFTER", 0)
    lost = cluster.watches.pop()
    cluster.put(a_slice("a", pod(A)))
    listener.resolver.look_again()
    listener.until_listed(f"{A}:1")
    lost.put(b"")
    assert len(cluster.lists()) == 1


def test_pods_that_are_gone_are_not_kept_since_their_addresses_get_reused(cluster, listener):
    cluster.put(a_slice("a"))
    assert listener.until_error("no ready pod").endpoints == ()


def test_after_idleness_the_first_answer_is_a_fresh_one(cluster):
    with Listener(TARGET) as before:
        before.until_listed(f"{A}:1")
    cluster.put(a_slice("a", pod(B)))
    with Listener(TARGET) as after:
        after.until_listed(f"{B}:1")
    assert (after.resolver, len(after.heard)) == (before.resolver, 1)


def test_the_token_goes_only_to_a_server_that_the_cluster_vouches_for(cluster, kit):
    (api.ACCOUNT / "ca.crt").write_bytes(kit.certificates().ca.read_bytes())
    with Listener(TARGET) as listener:
        listener.until_error("CERTIFICATE_VERIFY_FAILED")
    assert not cluster.requests


def test_a_token_that_is_broken_or_missing_is_named_and_not_shown(cluster):
    (api.ACCOUNT / "token").write_text("sec\nret")
    with Listener(TARGET) as listener:
        assert "sec" not in listener.until_error("does not hold a token").error.replace(str(api.ACCOUNT), "")
        (api.ACCOUNT / "token").unlink()
        listener.until_error("automountServiceAccountToken")


def test_outside_a_pod_the_error_names_the_dns_form(connect, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with fails("UNAVAILABLE", "only in a pod", "orders.shop.svc.cluster.local.:50051"):
        connect("kubernetes:///orders.shop:50051").get(wait_for_ready=False)
