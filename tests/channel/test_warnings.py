"""Trouble is a warning, at a bounded rate, and so is its end."""

import json
import logging

from grpc_slow.testing import wait_for
from grpc_steady import Hedge, Method
from grpc_steady._call.reporter import Reporter
from grpc_steady.events import Close, Eject, Lookup, Restore
from tests.harness.helpers import fails


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def test_an_outage_and_its_end(connect, server, caplog):
    server.kill()
    client = connect(server, outage_wait=None)
    caplog.set_level(logging.WARNING, "grpc_steady")
    for _ in range(5):
        with fails("UNAVAILABLE"):
            client.get()
    server.restart()
    client.get(wait_for_ready=True)
    began, ended = wait_for(lambda: len(warnings(caplog)) >= 2 and warnings(caplog))
    assert "outage" in began
    assert "refused" in began
    assert "the outage is over" in ended


def test_flapping_is_warned_of_once_in_a_while_and_each_warning_has_its_end(caplog):
    reporter, about = Reporter(None), {"target": "orders", "address": "a:1", "connection": 1}
    for second in range(100):
        for event in Eject(time=second, reason="failing", **about), Restore(time=second + 0.5, **about):
            if reporter.would_show(event):
                reporter.report(event)
    assert ["taken out" in line for line in warnings(caplog)] == [True, False] * 4


def test_an_ejection_also_ends_with_its_connection_and_a_look_up_with_an_answer(caplog):
    about, look_up = {"target": "orders", "address": "a:1", "connection": 1}, {"added": (), "removed": ()}
    look_up |= {"target": "orders", "addresses": (), "duration": 0}
    Reporter(None).report(
        Lookup(error=None, **look_up),
        Eject(reason="unresponsive", **about),
        *[Lookup(error="no such name", **look_up)] * 3,
        Close(reason="unlisted", age=1, open_calls=0, **about),
        *[Lookup(error=None, **look_up)] * 3,
    )
    expected = ["taken out", "look-up failed", "closed", "look-up answered"]
    assert all(phrase in line for phrase, line in zip(expected, warnings(caplog), strict=True))


def test_a_snapshot_turns_into_strict_json(connect, server):
    methods = {"*/Get": Method(hedge=Hedge(non_fatal_codes=["ABORTED"]), affinity=repr)}
    snapshot = connect(server, methods=methods, retry_budget=None).ready().snapshot()
    loaded = json.loads(snapshot.to_json(), parse_constant=lambda name: 1 / 0)
    assert (loaded["state"], loaded["retry_budget"]) == ("READY", None)
    assert loaded["connections"][0]["address"] == server.address
    assert loaded["policy"]["methods"]["*/Get"] == {
        "hedge": {"delay": None, "max_attempts": 2, "non_fatal_codes": ["ABORTED"]},
        "affinity": "repr",
    }
