"""From EndpointSlices to endpoints."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grpc_steady import Endpoint
from grpc_steady._resolver.schemes.kubernetes.slices import Service, Slices
from tests.resolver.api_server import a_slice, pod

A, B, C = "10.0.0.1", "10.0.0.2", "10.0.0.3"
TWO_PORTS = (("grpc", 8080), ("metrics", 9090))


def holding(*data, port="grpc"):
    slices = Slices(Service("orders", "shop", port), "IPv4")
    for each in data:
        slices.put(each)
    return slices


@pytest.mark.parametrize(
    ("conditions", "draining"),
    [
        ({}, [False]),
        ({"ready": None, "serving": None, "terminating": None}, [False]),
        ({"ready": False}, []),
        ({"ready": False, "terminating": True}, [True]),
        ({"ready": False, "serving": False, "terminating": True}, []),
        pytest.param({"ready": True, "serving": False}, [False], id="publishNotReadyAddresses"),
        pytest.param({"ready": True, "terminating": True}, [True], id="publishNotReadyAddresses, going"),
    ],
)
def test_conditions(conditions, draining):
    assert [
        each.draining for each in holding(a_slice("a", pod(A, **conditions))).resolution().endpoints
    ] == draining


@pytest.mark.parametrize(
    ("wanted", "ports", "port"),
    [("grpc", TWO_PORTS, 8080), (9090, TWO_PORTS, 9090), (None, [("", 8080)], 8080), (7000, (), 7000)],
)
def test_ports(wanted, ports, port):
    assert holding(a_slice("a", pod(A), ports=ports), port=wanted).resolution().endpoints == (
        Endpoint(f"{A}:{port}"),
    )


def test_each_slice_has_its_own_port_number():
    slices = holding(a_slice("a", pod(A)), a_slice("b", pod(B), ports=TWO_PORTS))
    assert slices.resolution().endpoints == (Endpoint(f"{A}:1"), Endpoint(f"{B}:8080"))


@pytest.mark.parametrize(
    ("data", "port", "problem"),
    [
        ([], "grpc", "Service orders in the namespace shop does not exist"),
        ([a_slice("a", ports=())], "grpc", "no ready pod"),
        ([a_slice("a", pod(A, ready=False))], "grpc", "no ready pod"),
        ([a_slice("a", pod("db.example"), family="FQDN")], "grpc", "no ready pod"),
        ([a_slice("a", pod(A), ports=TWO_PORTS)], 80, r"no port 80: .* grpc \(8080\), metrics \(9090\)"),
        ([a_slice("a", pod(A), ports=TWO_PORTS), a_slice("b", ports=())], "web", "no port web"),
        ([a_slice("a", pod(A), ports=TWO_PORTS)], None, "more than one port"),
        ([a_slice("a", pod(A), ports=())], None, "lists no port"),
    ],
)
def test_it_says_why_there_is_no_endpoint(data, port, problem):
    slices = holding(*data, port=port)
    assert slices.resolution().endpoints == ()
    assert re.search(problem, slices.resolution().error)


def test_the_second_family_is_a_fallback():
    slices = holding(a_slice("a", pod(A)), a_slice("b", pod("fd00::1"), family="IPv6"))
    assert slices.resolution().endpoints == (Endpoint(f"{A}:1"), Endpoint("[fd00::1]:1", priority=1))


def test_hints_count_only_while_every_ready_pod_has_one():
    going = pod(C, "c", ready=False, terminating=True)
    slices = holding(
        a_slice("a", pod(A, "a", hints=["b"]), going), a_slice("b", pod(B, "b", hints=["a", "b"]))
    )

    def zones():
        return [each.zone for each in sorted(slices.resolution().endpoints, key=lambda each: each.addresses)]

    assert zones() == ["b", "b", "c"]
    slices.put(a_slice("b", pod(B, "b")))
    assert zones() == ["a", "b", "c"]


def test_a_change_leaves_the_other_endpoints_the_same_objects():
    slices = holding(a_slice("a", pod(A)), a_slice("b", pod(B)))
    before = slices.resolution().endpoints
    slices.put(a_slice("b", pod(B), pod(C)))
    after = slices.resolution()
    assert list(map(id, after.endpoints[:2])) == list(map(id, before))
    assert after.change == (before, (), (Endpoint(f"{C}:1"),))


PODS = st.builds(
    pod,
    st.sampled_from([A, B, C]),
    hints=st.sampled_from(["", "a", "b"]),
    ready=st.booleans(),
    serving=st.booleans(),
    terminating=st.booleans(),
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.lists(PODS, max_size=3), st.booleans()), max_size=8))
def test_any_series_of_events_gives_the_union_of_the_last_slices(events):
    slices, last, before = holding(), {}, ()
    for name, pods, deleted in events:
        (slices.delete if deleted else slices.put)(a_slice(name, *pods))
        last[name] = [] if deleted else pods
        heard = slices.resolution()
        if heard.change:
            assert heard.change.since is before
            assert set(heard.change.removed) <= set(before)
            assert set(before) - set(heard.change.removed) | set(heard.change.added) == set(heard.endpoints)
        before = heard.endpoints
    states = [(f"{each['addresses'][0]}:1", each["conditions"]) for pods in last.values() for each in pods]
    ready = {address for address, state in states if state["ready"] and not state["terminating"]}
    going = {
        address for address, state in states if state["terminating"] and (state["serving"] or state["ready"])
    }
    expected = [Endpoint(address, draining=address not in ready) for address in sorted(ready | going)]
    assert sorted((replace(each, zone=None) for each in before), key=lambda each: each.addresses) == expected
