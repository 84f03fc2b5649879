"""Pings find a dead peer, and do not anger a live one."""

import logging
import time

from grpc_slow.testing import wait_for
from grpc_steady import Keepalive
from grpc_steady.events import Close, KeepaliveSlowed
from tests.harness.helpers import NEVER, fails, wait_open


def test_a_long_silent_call_draws_no_goaway_from_an_untouched_server(connect, kit):
    # Stricter than an untouched one: the first ping too many ends the connection.
    server = kit.server(in_process=True, max_ping_strikes=1)
    client = connect(server)
    assert client.post(delay=1).attempt == 1
    assert not client.events(Close)
    assert client.snapshot().policy.keepalive.interval > 300


def test_pings_that_are_too_fast_are_slowed_once_and_for_later_connections_too(connect, kit, caplog):
    server = kit.server(in_process=True, max_ping_strikes=1)
    options = [("grpc.http2.bdp_probe", 0)]
    client = connect(server, keepalive=Keepalive(interval=0.1), heartbeat=None, options=options)
    started = time.monotonic()
    with fails("UNAVAILABLE", "pings"):
        client.post(delay=NEVER, timeout=15)
    survived = time.monotonic() - started
    [slowed] = wait_for(lambda: client.events(KeepaliveSlowed))
    assert slowed.interval > 300
    [warning] = wait_for(lambda: [record for record in caplog.records if record.levelno == logging.WARNING])
    assert "too many pings" in warning.getMessage()
    assert client.post(delay=survived + 0.2).attempt == 1
    assert len(client.events(KeepaliveSlowed)) == 1


def test_a_silent_stream_to_a_dead_peer_ends_by_keepalive(connect, kit, server):
    relay = kit.relay(server.address)
    client = connect(relay, keepalive=Keepalive(interval=0.2, timeout=0.5))
    stream = client.download(pace={"stall_after": 1}, timeout=15)
    next(stream)
    wait_open(server, 1)
    relay.black_hole()
    with fails("UNAVAILABLE", "ping"):
        next(stream)
