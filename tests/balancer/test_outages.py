"""What a call does when no backend is ready."""

import threading
import time

import grpc
import pytest

from grpc_slow.testing import wait_for
from tests.harness.clients import request
from tests.harness.helpers import NEVER, as_option, everywhere, fails, with_futures

pytestmark = with_futures


@pytest.fixture
def down(server):
    server.kill()
    return server


def in_outage(client):
    wait_for(lambda: client.snapshot().state is grpc.ChannelConnectivity.TRANSIENT_FAILURE)


def test_calls_wait_at_the_start_of_an_outage_and_later_fail_at_once(connect, down):
    client = connect(down, outage_wait=0.2)
    started = time.monotonic()
    with fails("UNAVAILABLE", "grpc-steady: no backend", down.address, "refused"):
        client.post()
    assert time.monotonic() - started >= 0.2
    # Had it waited again, its deadline would have come first.
    with fails("UNAVAILABLE"):
        client.post(timeout=0.15)


def test_each_outage_has_a_wait_of_its_own(connect, down):
    client = connect(down, outage_wait=0.1)
    with fails("UNAVAILABLE"):
        client.get()
    down.restart()
    client.get(wait_for_ready=True)
    down.kill()
    started = time.monotonic()
    with fails("UNAVAILABLE"):
        client.get()
    assert time.monotonic() - started >= 0.1


def test_the_deadline_ends_the_wait_and_the_error_names_the_cause(connect, down):
    client = connect(down, outage_wait=NEVER)
    with fails("UNAVAILABLE"):
        client.get(wait_for_ready=False)
    with fails("DEADLINE_EXCEEDED", down.address, "refused"):
        client.get(timeout=0.05)


@pytest.mark.parametrize(
    ("settings", "keywords"),
    [
        ({}, {"wait_for_ready": True}),
        ({"methods": everywhere(wait_for_ready=True)}, {}),
        ({"options": as_option(methodConfig=[{"name": [{}], "waitForReady": True}])}, {}),
    ],
    ids=["call", "policy", "service config"],
)
def test_wait_for_ready_outlasts_the_outage_wait(connect, down, settings, keywords):
    client = connect(down, outage_wait=None, **settings)
    write = client.start("Post", **keywords)
    in_outage(client)
    with fails("UNAVAILABLE"):
        client.post(wait_for_ready=False)
    down.restart()
    assert write.result().attempt == 1


def test_streams_wait_too(connect, down):
    client = connect(down, outage_wait=NEVER)
    download, chat = client.download(count=2), client.chat([request("Chat")] * 2)
    upload = client.start_upload([request("Upload")] * 2)
    in_outage(client)
    down.restart()
    assert (len(list(download)), len(list(chat)), upload.result().received) == (2, 2, 2)


def test_streams_fail_when_the_wait_is_over(connect, down):
    client = connect(down, outage_wait=0.02)
    for call in (
        lambda: next(client.download()),
        lambda: next(client.chat([request("Chat")])),
        lambda: client.upload([request("Upload")]),
    ):
        with fails("UNAVAILABLE", "no backend"):
            call()


def test_a_slow_first_lookup_and_dial_are_not_an_outage(connect, kit, server):
    relay, answer = kit.relay(server.address, connect_delay=0.1), threading.Event()
    client = connect("orders:1", resolver=lambda: answer.wait(10) and [relay.address], outage_wait=None)
    write = client.start("Post", wait_for_ready=False)
    with fails("DEADLINE_EXCEEDED", "look-up"):
        client.get(timeout=0.05)
    answer.set()
    assert write.result().attempt == 1


def test_the_error_names_every_address_that_was_tried(connect, kit):
    ports = [kit.reserved_port() for _ in range(3)]
    with fails("UNAVAILABLE", *(f"{port.address}: " for port in ports)):
        connect(ports).get(wait_for_ready=False)
