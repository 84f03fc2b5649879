"""Policies are checked when they are made, cannot change, and can be handed to another process."""

import copy
import dataclasses
import math
import pickle
import re
from datetime import timedelta

import grpc
import pytest

from grpc_steady import Budget, Heartbeat, Hedge, Keepalive, Method, Policy, Retry, SizeLimits, Throttle

DURATIONS = {
    Policy: ["connection_lifetime", "idle_timeout", "dns_refresh", "connect_timeout", "outage_wait"],
    Method: ["default_timeout", "max_timeout", "attempt_timeout", "message_timeout"],
    Retry: ["initial_backoff", "max_backoff"],
    Hedge: ["delay"],
    Keepalive: ["interval", "timeout"],
    Heartbeat: ["timeout"],
}
durations = pytest.mark.parametrize(
    ("kind", "field"), [(kind, field) for kind, fields in DURATIONS.items() for field in fields]
)


@durations
def test_a_duration_is_seconds_or_a_timedelta(kind, field):
    assert kind(**{field: timedelta(milliseconds=500)}) == kind(**{field: 0.5})


@durations
def test_a_wrong_duration_names_its_field(kind, field):
    for error, values in {
        ValueError: [-1, math.nan, math.inf, 10**400],
        TypeError: ["1s", True, [1]],
    }.items():
        for value in values:
            with pytest.raises(error, match=f"{kind.__name__}.{field}"):
                kind(**{field: value})


@pytest.mark.parametrize("kind", [Policy, Method, Retry, Hedge, Keepalive, Heartbeat, Budget, SizeLimits])
def test_no_field_goes_unchecked(kind):
    for field in dataclasses.fields(kind):
        with pytest.raises((TypeError, ValueError), match=f"{kind.__name__}.{field.name}"):
            kind(**{field.name: object()})


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (Policy, "dns_refresh", 0),
        (Policy, "connection_lifetime", 0),
        (Policy, "connections_per_address", 0),
        (Policy, "connections_per_address", 9),
        (Policy, "max_connections_per_address", 100_000),
        (Policy, "max_addresses", 0),
        (Policy, "max_addresses", 2.5),
        (Policy, "balance", "least_request"),
        (Policy, "keepalive", 30),
        (Policy, "keepalive", Keepalive),
        (Policy, "methods", {"Get": Method()}),
        (Policy, "methods", {"pkg.Service.Get": Method()}),
        (Policy, "methods", {"pkg/Service/Get": Method()}),
        (Policy, "methods", {"*": Retry()}),
        (Policy, "methods", {"*": {"idempotent": True}}),
        (Policy, "methods", {"/pkg.Service/Get": Method(retry=None), "pkg.Service/Get": Method()}),
        (Policy, "size_limits", {"pkg.*/Get": SizeLimits()}),
        (Method, "idempotent", "false"),
        (Method, "default_timeout", 0),
        (Method, "retry", 3),
        (Method, "hedge", True),
        (Retry, "max_attempts", 0),
        (Retry, "max_attempts", 1000),
        (Retry, "codes", "UNAVAILABLE"),
        (Retry, "codes", grpc.StatusCode.UNAVAILABLE),
        (Retry, "codes", ["UNAVAILBLE"]),
        (Retry, "codes", ["OK"]),
        (Retry, "codes", [17]),
        (Retry, "multiplier", 0),
        (Retry, "jitter", 20),
        (Hedge, "max_attempts", 1),
        (Budget, "ratio", -0.1),
        (SizeLimits, "request", -1),
    ],
)
def test_a_mistake_names_its_field(kind, field, value):
    with pytest.raises((TypeError, ValueError), match=re.escape(f"{kind.__name__}.{field}")):
        kind(**{field: value})


def test_a_misspelt_field_is_named():
    with pytest.raises(TypeError, match="dns_refesh"):
        Policy(dns_refesh=1)


def test_a_hedge_cannot_go_with_a_write():
    with pytest.raises(ValueError, match="idempotent"):
        Method(idempotent=False, hedge=Hedge())


def test_codes_may_be_names_in_any_case_or_numbers():
    codes = Retry(codes=[" unavailable", 10, grpc.StatusCode.INTERNAL]).codes
    assert {code.name for code in codes} == {"UNAVAILABLE", "ABORTED", "INTERNAL"}


def test_heartbeats_are_turned_on_and_off_by_a_bool():
    assert Policy(heartbeat=True) == Policy(heartbeat=Heartbeat()) != Policy()
    assert Policy(heartbeat=False) == Policy(heartbeat=None)


def test_a_policy_cannot_change():
    methods = {"*": Method(retry=None)}
    policy = Policy(methods=methods)
    methods.clear()
    assert policy.for_method("a.B/C").retry is None
    with pytest.raises(TypeError):
        policy.methods["*"] = Method()
    with pytest.raises(dataclasses.FrozenInstanceError):
        policy.dns_refresh = 1


def start_over(request, last):
    return request


@pytest.mark.parametrize(
    "duplicate", [lambda policy: pickle.loads(pickle.dumps(policy)), copy.deepcopy, dataclasses.replace]
)
def test_a_copy_means_the_same(duplicate):
    policy = Policy(
        retry_budget=Throttle(max_tokens=10, token_ratio=0.5),
        heartbeat=None,
        methods={"*": Method(retry=Retry(codes=["aborted"])), "a.B/C": Method(resume=start_over)},
        size_limits={"a.B/*": SizeLimits(request=1)},
    )
    twin = duplicate(policy)
    assert (twin, hash(twin)) == (policy, hash(policy))
    assert twin.for_method("a.B/C") == policy.for_method("a.B/C")
