"""What a channel loads, holds and leaves behind."""

import gc
import json
import subprocess
import sys

import pytest

from grpc_slow.testing import async_wait_for
from grpc_slow.v1.slow_pb2 import GetRequest, PostRequest
from grpc_slow.v1.slow_pb2_grpc import SlowStub
from tests.environment.helpers import done, run

both_styles = pytest.mark.parametrize("style", ["sync", "aio"])
CHURN = 100


def test_importing_loads_only_grpcio_and_the_standard_library():
    program = (
        "import sys, grpc; before = set(sys.modules); import grpc_steady;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=30)
    assert set(loaded.split()) - {"grpc"} == {"grpc_steady"}


@both_styles
def test_a_program_that_closes_nothing_exits_and_prints_only_its_outage(style, server, kit):
    down = kit.reserved_port().address
    finished = run("forgetful.py", style, server.address, down)
    printed = (finished.stdout + finished.stderr).splitlines()
    assert [line for line in printed if not line.startswith(f"{down}: outage")] == []


@both_styles
def test_rotations_cycles_and_cancelled_hedges_leave_nothing_behind(style, server, kit):
    slow = kit.server(in_process=True, delay=60)
    finished = run("churning.py", style, CHURN, server.address, slow.address)
    assert finished.stderr == ""
    samples = {name: held for line in finished.stdout.splitlines() for name, held in json.loads(line).items()}
    assert list(samples) == ["rotations", "cycles", "hedges"]
    for name, (first, *_, last) in samples.items():
        # One of anything left each time would add 0.8 * CHURN.
        assert last["descriptors"] < first["descriptors"] + 0.2 * CHURN, name
        assert last["threads"] < first["threads"] + 0.2 * CHURN, name
        assert last["objects"] < first["objects"] + 4 * CHURN, name


async def collected_and_closed(relay):
    """grpc.aio keeps a closed channel's socket until the last of its calls has been collected too."""

    def closed():
        gc.collect()
        return not relay.open_connections

    await async_wait_for(closed)


async def test_a_channel_that_nothing_refers_to_closes_itself(steady, server, kit):
    relay = kit.relay(server.address)
    stub = SlowStub(steady.insecure_channel(relay.address))
    first = await done(stub.Get(GetRequest()))
    gc.collect()
    assert (await done(stub.Get(GetRequest()))).connection == first.connection
    del stub
    await collected_and_closed(relay)


async def test_an_open_call_keeps_a_dropped_channel_until_it_ends(steady, server, kit):
    relay = kit.relay(server.address)
    method = SlowStub(steady.insecure_channel(relay.address)).Post
    call = getattr(method, "future", method)(PostRequest(delay={"nanos": 300_000_000}))
    del method
    gc.collect()
    reply = call.result() if hasattr(call, "result") else await call
    assert reply.attempt == 1
    del call
    await collected_and_closed(relay)
