"""An error inside the library ends a call, or nothing at all. It never leaves one unfinished."""

import subprocess
import sys
import threading

import pytest

from grpc_slow.testing import wait_for
from grpc_steady._balancer.pool import Pool
from grpc_steady._call.plan import CallPlan
from grpc_steady._support import grpcio_check
from tests.harness.helpers import fails, reach, with_futures


def broken(*arguments, **keywords):
    raise ZeroDivisionError("a bug")


@with_futures
def test_one_while_an_attempt_ends_fails_that_call_alone(connect, server, monkeypatch, log):
    client = connect(server).ready()
    with monkeypatch.context() as patch, fails("INTERNAL", "inside the library", "a bug"):
        patch.setattr(CallPlan, "after_failure", broken)
        client.get(failure={})
    assert client.get().attempt == 1
    assert "a bug" in log.errors.pop()


def test_background_work_goes_on_after_one(connect, server, monkeypatch, log):
    advance = Pool.advance

    def once(*arguments):
        monkeypatch.setattr(Pool, "advance", advance)
        broken()

    monkeypatch.setattr(Pool, "advance", once)
    client = connect(server)
    if hasattr(client, "_loop"):
        client._loop.set_exception_handler(lambda _, context: log.errors.append(repr(context["exception"])))
    assert client.get(timeout=10).attempt == 1
    assert "a bug" in log.errors.pop()


def test_look_ups_go_on_after_a_time_with_no_thread_to_be_had(connect, servers, monkeypatch):
    old, new = servers(2)
    listed, start = [old.address], threading.Thread.start
    client = connect("orders:1", resolver=listed.copy, dns_refresh=0.02).ready()

    def refuse(thread):
        if thread.name.startswith("grpc-steady"):
            raise RuntimeError("can't start new thread")
        start(thread)

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        wait_for(lambda: "could not start" in (client.snapshot().lookup_error or ""))
    listed[0] = new.address
    reach(client, new)


def test_this_grpcio_has_every_private_name():
    assert grpcio_check.check_grpcio.__wrapped__() is None


@pytest.mark.parametrize("factory", ["grpc_steady", "grpc_steady.aio"])
def test_one_that_lacks_a_name_is_refused_when_the_first_channel_is_made(factory):
    program = (
        "import grpc_steady, grpc._channel; del grpc._channel._InactiveRpcError;"
        f"{factory}.insecure_channel('orders:1')"
    )
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=30).stderr
    assert "cannot work with grpcio" in error
    assert "_InactiveRpcError" in error
    assert "install an older grpcio" in error
