"""With its defaults, the channel fails no call that plain grpcio completes, and servers see no other call.

Each situation is one in which plain grpcio completes every call that has a token, however slow the machine.
The pauses here are the faults themselves: a longer one changes no verdict. HARMLESS_SEED draws other calls.
"""

import os
import time

import pytest

from tests.harmless.stage import PATIENCE, SHAPES, Stage

pytestmark = pytest.mark.timeout(2 * PATIENCE)

# Longer than a channel waits before it doubts a connection and then gives up on an outage.
STALL = 3.5
# Longer than the keepalive timeout, and than any timeout that a client might think generous.
VERY_LONG = 31
FLEETS = {"one thread pool": ["threads"], "one loop": ["aio"], "mixed": ["threads", "aio", "threads"]}


@pytest.fixture
def stage(request):
    with Stage(f"{os.environ.get('HARMLESS_SEED', 0)} {request.node.name}") as stage:
        yield stage


@pytest.fixture(params=FLEETS.values(), ids=FLEETS)
def kinds(request):
    return request.param


def test_a_login_and_a_quota_with_nothing_to_spare(stage, kinds):
    stage.open(kinds, quota=9 * len(SHAPES), bad_logins=len(SHAPES))
    stage.play(4)
    stage.play(token="bad")
    stage.play(2, costs=(0, 0.4, 1.5))
    stage.play(2)
    assert stage.harm() == []


def test_every_worker_is_busy(stage, kinds):
    stage.open(kinds, workers=len(SHAPES) // len(kinds))
    stage.play(2)
    stage.start(costs=(STALL / 2,) if len(kinds) > 1 else (STALL,))
    for _ in range(3):
        time.sleep(STALL / 4)
        stage.start()
    assert stage.harm() == []


def test_the_event_loop_is_blocked(stage):
    stage.open(["aio"])
    stage.play(2)
    stage.start(costs=(0.2,))
    stage.backends[0].do("block", STALL)
    stage.play()
    assert stage.harm() == []


def test_a_server_is_paused(stage, kinds):
    stage.open(kinds, clients=len(kinds))
    stage.play(3)
    stage.start(costs=(0.2,))
    stage.backends[0].pause()
    for _ in range(4):
        stage.start()
        time.sleep(STALL / 4)
    stage.backends[0].resume()
    stage.play()
    assert stage.harm() == []


def test_the_only_server_is_paused_before_the_first_call(stage):
    stage.open(["threads"])
    stage.backends[0].pause()
    stage.start()
    time.sleep(STALL)
    stage.backends[0].resume()
    assert stage.harm() == []


def test_many_clients_and_a_cold_server(stage):
    stage.open(FLEETS["mixed"], clients=8, workers=2, cold_start=1.5)
    for _ in range(4):
        stage.start(2, costs=(0, 0.01, 0.1))
        time.sleep(0.4)
    assert stage.harm() == []


def test_servers_restart_in_turn(stage, kinds):
    stage.open(kinds)
    for backend in stage.backends:
        # A call that arrives just as a server stops is lost by either client, so none is on its way then.
        stage.start(costs=(0, 0.3), wait_for_ready=True)
        stage.wait_until_running()
        backend.do("stop")
        stage.start(wait_for_ready=True)
        backend.do("start")
        stage.settle()
    assert stage.harm() == []


def test_very_long_calls_beside_quick_ones(stage):
    stage.open(["threads", "aio"], workers=2 * len(SHAPES))
    stage.play(2)
    stage.start(costs=(VERY_LONG,), timeouts=(None,))
    stage.play(2)
    assert stage.harm() == []
