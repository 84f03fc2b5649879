"""The statistics and the verdicts that every scenario rests on."""

import math
from collections import Counter

import pytest

from grpc_lab.calls import STILL_OPEN, Call, Calls, Connection, server_letter
from grpc_lab.figures import FAILED, P99, STATUS, Figure
from grpc_lab.results import Check, Result, Row
from grpc_steady.events import Close, Dial


def test_a_percentile_counts_failed_calls():
    calls = Calls(Call("Get", "", 0, 0.005, "OK") for _ in range(98))
    calls += [Call("Get", "", 0, 0.5, "UNAVAILABLE"), Call("Get", "", 0, 1, "DEADLINE_EXCEEDED")]
    assert [calls.percentile(percent) for percent in (50, 98, 99, 100)] == [0.005, 0.005, 0.5, 1]


def test_what_never_happened_misses_every_upper_limit():
    assert not Check("row", P99, Calls().percentile(99), at_most=1e9).held
    assert not Check("row", P99, Calls().first_end, at_most=1e9).held
    assert Call("Download", "", 0, 3, STILL_OPEN).ended == math.inf


def test_connections_last_from_their_handshake_to_their_last_answer():
    calls = Calls(
        [
            Call("Get", "", 4, 5, "OK", "A", "port 2", connection_age=1),
            Call("Get", "", 2, 3, "OK", "A", "port 1", connection_age=2),
            Call("Get", "", 1, 2, "OK", "A", "port 1", connection_age=1),
            Call("Get", "", 6, 7, "UNAVAILABLE"),
        ]
    )
    assert calls.connections() == [Connection("A", "port 1", 1, 3), Connection("A", "port 2", 4, 5)]


def test_a_write_that_ran_twice_counts_even_if_it_failed():
    calls = Calls([Call("Post", "a", 0, 1, "OK"), Call("Post", "b", 0, 1, "UNAVAILABLE")])
    assert calls.ran_twice(Counter(a=1, b=2, other=2)) == 1


def test_servers_have_distinct_letters():
    assert [server_letter(f"server-{number}") for number in (1, 26, 27, 100)] == ["A", "Z", "A2", "V4"]


@pytest.mark.parametrize(
    ("check", "problem"),
    [
        (Check("ours", P99, 0.02, at_most=0.02), None),
        (Check("ours", P99, 0.021, at_most=0.02), "ours: p99 21ms, expected at most 20ms"),
        (Check("ours", P99, 1, at_least=2, at_most=3), "ours: p99 1s, expected at least 2s and at most 3s"),
        (Check("ours", FAILED, 1, equals=0), "ours: failed calls 1, expected 0"),
        (Check("peer", P99, 3, equals=math.inf), "peer: p99 3s, expected never"),
        (Check("ours", STATUS, "CANCELLED", equals="OK"), "ours: status CANCELLED, expected OK"),
    ],
)
def test_a_missed_expectation_is_a_problem(check, problem):
    assert Result("name", "title", "why", checks=[check]).problems == ([problem] if problem else [])


@pytest.mark.parametrize(
    ("figure", "peer", "ours", "wins"),
    [
        (P99, 0.010, 0.020, ["p99: envoy 10ms against steady 20ms"]),
        (P99, 0.020, 0.021, []),
        (P99, 0.020, 0.010, []),
        (P99, math.inf, math.inf, []),
        (P99, 1, math.inf, ["p99: envoy 1s against steady never"]),
        (FAILED, 0, 1, ["failed calls: envoy 0 against steady 1"]),
        (Figure("good", "share", "higher"), 0.9, 0.5, ["good: envoy 90.0% against steady 50.0%"]),
    ],
)
def test_a_peer_that_wins_is_named(figure, peer, ours, wins):
    rows = [Row("envoy", "", "peer", {figure: peer}), Row("steady", "", "ours", {figure: ours})]
    assert Result("name", "title", "why", rows=rows).peer_wins() == wins


def test_a_gap_is_the_loss_of_the_last_connection():
    def dial(number, error=None):
        return Dial(target="t", address="a", connection=number, duration=0, error=error)

    def close(number, reason):
        return Close(target="t", address="a", connection=number, reason=reason, age=0, open_calls=0)

    replaced = [dial(1), dial(2), close(1, "lifetime")]
    lost = [dial(3, "refused"), close(2, "goaway"), dial(4), close(4, "channel closed")]
    assert Row("", events=list(enumerate(replaced))).gaps() == 0
    assert Row("", events=list(enumerate(replaced + lost))).gaps() == 1
