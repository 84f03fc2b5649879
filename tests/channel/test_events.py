"""Events tell what happened, and nothing that a hook does harms a call."""

import logging
from collections import Counter
from contextvars import ContextVar

from grpc_slow.testing import wait_for
from grpc_steady.events import Attempt, CallEnd, Close, Dial, Lookup, Retrying
from tests.harness.clients import request
from tests.harness.helpers import everywhere, numbers, with_futures

pytestmark = with_futures


def test_events_match_the_servers_record(connect, servers):
    backends = servers(2)
    client = connect(backends, methods=everywhere(), follow=True).ready(2)
    client.get(id="read", failure={"fail_first": 2})
    story = client.events((Attempt, Retrying, CallEnd))
    assert [(type(event), event.code.name) for event in story] == [
        *[(Attempt, "UNAVAILABLE"), (Retrying, "UNAVAILABLE")] * 2,
        (Attempt, "OK"),
        (CallEnd, "OK"),
    ]
    assert [event.number for event in story[:-1]] == [1, 2, 2, 3, 3]
    assert {(event.call, event.method) for event in story} == {(story[0].call, "slow.v1.Slow/Get")}
    assert story[-1].attempts == 3
    assert Counter(event.address for event in story[::2]) == {
        each.address: each.runs("read") for each in backends
    }


def test_a_connections_life_is_told_in_order(connect, server):
    client = connect("orders:1", resolver=lambda: [server.address], follow=True)
    client.get()
    wait_for(lambda: client.events(Dial))
    client.close()
    lookup, dial, close = client.events((Lookup, Dial, Close))
    assert (lookup.target, lookup.added) == ("orders:1", (server.address,))
    assert (dial.address, dial.error) == (server.address, None)
    assert (close.connection, close.reason) == (dial.connection, "channel closed")


def test_a_hook_that_raises_harms_no_call(connect, server, log):
    seen = set()

    def hook(event):
        seen.add(type(event))
        raise RuntimeError("a broken hook")

    client = connect("orders:1", resolver=lambda: [server.address], methods=everywhere(), on_event=hook)
    assert client.get(failure={"fail_first": 1}).attempt == 2
    assert numbers(client.download(count=2, failure={"fail_first": 1})) == [0, 1]
    assert client.upload([request("Upload")]).received == 1
    wait_for(lambda: Dial in seen)
    client.close()
    assert seen == {Lookup, Dial, Attempt, Retrying, CallEnd, Close}
    assert all("a broken hook" in error for error in log.errors)
    assert log.errors
    log.errors.clear()


def test_a_hook_may_look_at_its_channel(connect, server):
    snapshots = []
    client = connect(server, methods=everywhere(), on_event=lambda _: snapshots.append(client.snapshot()))
    client.get(failure={"fail_first": 1})
    wait_for(lambda: len(snapshots) == 5)


def test_hooks_see_the_callers_context_on_every_attempt(connect, server):
    trace, seen = ContextVar("trace", default=None), []
    client = connect(
        server, methods=everywhere(), on_event=lambda event: seen.append((type(event), trace.get()))
    )
    trace.set("abc")
    client.get(failure={"fail_first": 1})
    wait_for(lambda: len(seen) == 5)
    assert set(seen) == {(Dial, None), (Attempt, "abc"), (Retrying, "abc"), (CallEnd, "abc")}


def test_the_log_tells_of_each_attempt_and_holds_no_metadata(connect, server, caplog):
    caplog.set_level(logging.DEBUG, "grpc_steady")
    connect(server, methods=everywhere()).get(
        failure={"fail_first": 1}, metadata=[("authorization", "s3cret")]
    )
    assert "attempt 1 on" in caplog.text
    assert "attempt 2 on" in caplog.text
    assert "s3cret" not in caplog.text
