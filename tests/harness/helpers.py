"""Small words that the tests share."""

import json
import time
from collections import Counter
from contextlib import contextmanager

import grpc
import pytest

from grpc_slow.testing import wait_for
from grpc_steady import Method, Retry

NEVER = 3600
QUICK = {"initial_backoff": 0.002, "max_backoff": 0.01}


def styles(*names):
    return pytest.mark.parametrize("style", names)


with_futures = styles("sync", "future", "aio")
uploading = styles("sync", "future", "aio", "aio-write")
cancellable = styles("future", "aio")


def everywhere(**fields):
    """`Policy.methods` for all methods, with backoffs too short to slow a test."""
    return {"*": Method(**{"retry": Retry(**QUICK)} | fields)}


def as_option(**config):
    return [("grpc.service_config", json.dumps(config))]


@contextmanager
def fails(code, *phrases):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code().name == code, caught.value.details()
    for phrase in phrases:
        assert phrase in caught.value.details()


def shares(client, calls, method="Get"):
    """How many of so many calls, made one by one, each server answers."""
    return Counter(client.call(method).server for _ in range(calls))


def reach(client, server):
    """Call until this server answers. Any failure on the way fails the test."""
    wait_for(lambda: client.get().server == server.name, what=f"an answer from {server.name}")


def wait_open(server, calls):
    wait_for(lambda: server.stats().open_calls == calls, what=f"{calls} open calls on {server.name}")


def numbers(replies):
    return [reply.number for reply in replies]


def seconds_left(reply):
    return reply.deadline_left.ToNanoseconds() / 1e9 if reply.HasField("deadline_left") else None


def until_steady(items):
    """Wait until a list has stopped growing, and return its length."""

    def steady():
        before = len(items)
        time.sleep(0.1)
        return before == len(items) and before

    return wait_for(steady)
