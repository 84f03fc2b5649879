"""A call can be given up in every phase. It is not sent again, and its counts return to zero."""

import asyncio
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import grpc
import pytest

from grpc_slow.testing import Fault, wait_for
from grpc_steady import Hedge
from grpc_steady.events import Retrying
from tests.harness.clients import Cancelled, Client, request
from tests.harness.helpers import NEVER, cancellable, everywhere, styles, wait_open, with_futures


class Phase(NamedTuple):
    """Any call of `client` stays in the phase, with `attempts` sent, once `reached()` is true."""

    client: Client
    reached: Callable[[], object]
    attempts: int


@pytest.fixture
def relay(kit, server):
    return kit.relay(server.address)


@pytest.fixture
def patient(connect, relay):
    def patient(resolver=lambda: [relay.address], **method):
        methods = everywhere(idempotent=True, default_timeout=None, **method)
        return connect("orders:1", resolver=resolver, methods=methods, outage_wait=NEVER, heartbeat=None)

    return patient


@pytest.fixture
def looking_up(patient):
    asked, answer = threading.Event(), threading.Event()
    yield Phase(patient(lambda: asked.set() or (answer.wait(20) and [])), asked.is_set, 0)
    answer.set()


@pytest.fixture
def dialling(patient, relay):
    relay.black_hole()
    return Phase(patient(), lambda: relay.connections, 0)


@pytest.fixture
def in_an_outage(patient, kit, relay):
    relay.upstreams, client = (kit.reserved_port().address,), patient()
    return Phase(client, lambda: client.snapshot().dial_errors, 0)


@pytest.fixture
def in_flight(patient, server):
    server.set_faults(delay=NEVER)
    return Phase(patient().ready(), lambda: server.stats().open_calls, 1)


@pytest.fixture
def backing_off(patient, server):
    server.set_faults(pushback=NEVER)
    client = patient().ready()
    return Phase(client, lambda: client.events(Retrying), 1)


@pytest.fixture
def in_a_retry(patient, kit, relay, server):
    failing = kit.server(in_process=True, status="UNAVAILABLE")
    server.set_faults(Fault(delay=NEVER))
    client = patient(lambda: [failing.address, relay.address])
    return Phase(client, lambda: server.stats().open_calls, 1)


@pytest.fixture
def hedged(patient, server):
    server.set_faults(delay=NEVER)
    return Phase(patient(hedge=Hedge(delay=0)).ready(), lambda: server.stats().open_calls == 2, 2)


PHASES = ["looking_up", "dialling", "in_an_outage", "in_flight", "backing_off", "in_a_retry"]
unary_phases = pytest.mark.parametrize("phase", [*PHASES, "hedged"], indirect=True)
stream_phases = pytest.mark.parametrize("phase", ["dialling", "in_flight", "backing_off"], indirect=True)


@pytest.fixture
def phase(request, server, connect):
    phase = request.getfixturevalue(request.param)
    yield phase
    assert phase.client.open_calls() == 0
    wait_open(server, 0)
    assert server.stats().calls == phase.attempts


@cancellable
@unary_phases
def test_cancel(phase):
    call = phase.client.start("Get")
    wait_for(phase.reached)
    assert call.cancel()
    with pytest.raises(Cancelled):
        call.result()
    assert not call.cancel()


@cancellable
@stream_phases
def test_cancel_an_upload(phase):
    call = phase.client.start_upload([request("Upload")])
    wait_for(phase.reached)
    assert call.cancel()
    with pytest.raises(Cancelled):
        call.result()


def assert_cancelled(outcome):
    with pytest.raises((Cancelled, grpc.RpcError)) as caught:
        outcome()
    assert caught.type is Cancelled or caught.value.code() is grpc.StatusCode.CANCELLED


@stream_phases
def test_cancel_a_stream_that_is_being_read(phase):
    stream = phase.client.download()
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(next, stream)
        wait_for(phase.reached)
        assert stream.cancel()
        assert_cancelled(lambda: reading.result(10))


@with_futures
@unary_phases
def test_close_the_channel(phase):
    call = phase.client.start("Get")
    wait_for(phase.reached)
    phase.client.close()
    assert_cancelled(call.result)


def interrupt(phase, blocking_call):
    def press_ctrl_c():
        wait_for(phase.reached)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A shell's background job inherits SIGINT as ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), ThreadPoolExecutor(1) as keyboard:  # noqa: PT012
            keyboard.submit(press_ctrl_c)
            blocking_call()
    finally:
        signal.signal(signal.SIGINT, previous)


@styles("sync")
@unary_phases
def test_ctrl_c(phase):
    interrupt(phase, phase.client.get)


@styles("sync")
@stream_phases
def test_ctrl_c_in_an_upload(phase):
    # With no requests, because grpcio's thread for them never ends if the interrupt comes during a send.
    interrupt(phase, lambda: phase.client.stub.Upload(iter([])))


def cancel_task(phase, work):
    task = phase.client.on_loop(lambda: asyncio.create_task(work()))
    wait_for(phase.reached)
    phase.client.on_loop(task.cancel)
    wait_for(task.cancelled)


@styles("aio")
@unary_phases
def test_cancel_the_task_that_awaits(phase):
    async def get():
        await phase.client.stub.Get(request("Get"))

    cancel_task(phase, get)


@styles("aio")
@stream_phases
def test_cancel_the_task_that_reads(phase):
    async def read():
        async for _ in phase.client.stub.Download(request("Download")):
            pass

    cancel_task(phase, read)


@styles("sync")
@stream_phases
def test_drop_the_last_reference(phase):
    call = phase.client.stub.Get.future(request("Get"))
    wait_for(phase.reached)
    del call
    wait_for(lambda: not phase.client.open_calls())
