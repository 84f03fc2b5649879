"""From a series of DNS answers to endpoints, on a fake clock."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grpc_steady import Endpoint
from grpc_steady._resolver import lingering
from grpc_steady._resolver.families import MISSED_ANSWERS, Families
from grpc_steady._resolver.lingering import Lingering

A, B, C = "10.0.0.1:1", "10.0.0.2:1", "10.0.0.3:1"
X, Y = "[fd00::1]:1", "[fd00::2]:1"


def fallback(address):
    return Endpoint(address, priority=1)


@pytest.mark.parametrize(
    ("answers", "endpoints"),
    [
        ([[X, A]], [Endpoint([X, A])]),
        ([[X, A], [A, X]], [Endpoint([X, A])]),
        ([[X, Y, A, B]], [fallback(X), fallback(Y), Endpoint(A), Endpoint(B)]),
        ([[X, Y]], [Endpoint(X), Endpoint(Y)]),
        pytest.param([[A], [X, A]], [fallback(X), Endpoint(A)], id="IPv6 is late"),
        pytest.param([[X], [X, A]], [Endpoint(X), fallback(A)], id="IPv4 is late"),
        pytest.param([[X, A], *[[A]] * MISSED_ANSWERS], [Endpoint([X, A])], id="IPv6 is lost"),
        pytest.param([[X, A], *[[A]] * MISSED_ANSWERS, [A]], [Endpoint(A)], id="IPv6 is withdrawn"),
        pytest.param([[X, A], [X, Y, A, B]], [Endpoint([X, A]), fallback(Y), Endpoint(B)], id="it grows"),
        pytest.param([[X, A], [B]], [Endpoint(B)], id="it moves"),
        pytest.param([[A], [X]], [Endpoint(X)], id="it moves to IPv6"),
    ],
)
def test_a_server_with_both_families_counts_once(answers, endpoints):
    families = Families()
    assert [families.group(answer) for answer in answers][-1] == tuple(endpoints)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([A, B, C, X, Y]), min_size=1, unique=True), min_size=1))
def test_each_answered_address_is_in_just_one_endpoint(answers):
    families = Families()
    for answer in answers:
        endpoints = families.group(answer)
        addresses = [address for endpoint in endpoints for address in endpoint.addresses]
        assert set(answer) <= set(addresses)
        assert len(addresses) == len(set(addresses))
        assert min(endpoint.priority for endpoint in endpoints) == 0


def after(answers, now=0):
    """The addresses that are listed, and those that drain."""
    memory = Lingering()
    for answer in answers:
        memory.note((Endpoint(answer),), 0)
    endpoints, _ = memory.endpoints(now)
    return [[each.addresses[0] for each in endpoints if each.draining is state] for state in (False, True)]


def test_a_dropped_address_drains_for_a_few_answers():
    assert after([A, *[B] * lingering.ANSWERS]) == [[B], [A]]
    assert after([A, *[B] * lingering.ANSWERS, B]) == [[B], []]


def test_an_address_that_comes_back_makes_all_linger_longer_for_a_while():
    ring = [f"10.0.1.{number}:1" for number in range(12)]
    assert after([*ring, ring[0]]) == [ring[:1], ring[1:]]
    assert after([A, B, A, *[A] * lingering.ANSWERS_IF_PARTIAL, *[C] * (lingering.ANSWERS + 1)]) == [[C], []]


def test_it_goes_in_time_although_no_answer_follows():
    memory = Lingering()
    memory.note((Endpoint(A),), 0)
    memory.note((Endpoint(B),), 10)
    assert memory.endpoints(10)[1] == lingering.SECONDS
    assert memory.endpoints(lingering.SECONDS * 2) == ((Endpoint(B),), math.inf)
