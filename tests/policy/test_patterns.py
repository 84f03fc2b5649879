"""Patterns merge field by field, the most specific last."""

import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import grpc_steady
from grpc_slow.v1 import slow_pb2_grpc
from grpc_steady import Hedge, Method, Policy, Retry

WIDE_TO_NARROW = ["*", "shop.*", "shop.Orders/*", "shop.Orders/Get*", "shop.Orders/Get"]


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WIDE_TO_NARROW), min_size=1, unique=True))
def test_the_most_specific_wins_in_any_order(patterns):
    methods = {pattern: Method(default_timeout=1 + WIDE_TO_NARROW.index(pattern)) for pattern in patterns}
    expected = max(method.default_timeout for method in methods.values())
    assert Policy(methods=methods).for_method("shop.Orders/Get").default_timeout == expected


def test_a_field_that_is_left_out_is_inherited_and_none_turns_it_off():
    policy = Policy(
        methods={
            "shop.Orders/*": Method(idempotent=True, attempt_timeout=1, retry=Retry(max_attempts=9)),
            "/shop.Orders/Get": Method(attempt_timeout=None),
        }
    )
    method = policy.for_method("/shop.Orders/Get")
    assert (method.idempotent, method.attempt_timeout, method.retry.max_attempts) == (True, None, 9)
    assert method.default_timeout is None


@pytest.mark.parametrize(
    "name", ["shop.Orders/GetAll", "shop.Orders/get", "shopXOrders/Get", "my.shop.Orders/Get"]
)
def test_a_pattern_matches_whole_names_exactly(name):
    assert not Policy(methods={"shop.Orders/Get": Method(idempotent=True)}).for_method(name).idempotent


def test_idempotence_comes_from_the_proto_and_else_is_false():
    names = ["slow.v1.Slow/Get", "slow.v1.Slow/Put", "slow.v1.Slow/Post", "slow.v1.Slow/No", "no.Such/Get"]
    assert [Policy().for_method(name).idempotent for name in names] == [True, True, False, False, False]


def test_a_hedge_for_a_whole_service_is_for_its_reads(caplog):
    policy = Policy(methods={"slow.v1.Slow/*": Method(hedge=Hedge())})
    with grpc_steady.insecure_channel("orders:1", policy=policy) as channel:
        slow_pb2_grpc.SlowStub(channel)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert policy.for_method("slow.v1.Slow/Get").hedge == Hedge()
    assert policy.for_method("slow.v1.Slow/Post").hedge is None


def test_a_hedge_for_one_write_is_an_error_once_its_stub_is_made():
    policy = Policy(methods={"slow.v1.Slow/Post": Method(hedge=Hedge())})
    with (
        grpc_steady.insecure_channel("orders:1", policy=policy) as channel,
        pytest.raises(ValueError, match=r"Method\.hedge.*Post.*idempotent"),
    ):
        slow_pb2_grpc.SlowStub(channel)
