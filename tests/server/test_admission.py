"""The server's side of `Admission`, on real servers, with plain grpcio as the caller."""

import functools
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

import grpc_steady.server
from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import PostRequest, RunsRequest
from grpc_steady._call.deadlines import current_deadline
from grpc_steady._support import wire
from grpc_steady.server import _line
from grpc_steady.server.events import Admitted, Refused
from tests.server.admitting import NONCE, STAY, all_kinds, full_of, ticket_of
from tests.server.calls import code_of, error_of, ms, slow_stub

both_kinds = pytest.mark.parametrize("kind", ["sync", "aio"])
KEY = ("authorization", "secret")


@pytest.fixture
def lasting_tickets(monkeypatch):
    monkeypatch.setattr(_line, "_LEAST_KEEP", 60)
    monkeypatch.setattr(_line, "_MOST_KEEP", 60)


@all_kinds
@pytest.mark.parametrize("agent", [None, f"grpc-steady/{NONCE}"], ids=["grpcio", "0.1.0"])
def test_other_callers_wait_their_turn_in_a_bounded_line(kind, agent, admitting, caller):
    server = admitting(kind, max_waiting=3)
    plain = caller(server, agent=agent)
    calls = [server.hold(plain.channel)]
    for number in range(3):
        calls.append(plain.work.future(b"%d" % number))
        server.wait_for_load(waiting=number + 1)
    error = error_of(plain.work, b"one too many")
    assert (error.code(), tuple(error.trailing_metadata())) == (StatusCode.RESOURCE_EXHAUSTED, ())
    assert "line of waiting calls is full" in error.details()
    server.release()
    assert [call.result() for call in calls] == server.ran == [b"hold", b"0", b"1", b"2"]
    wait_for(lambda: len(server.events) == 5)
    first, refused, *waited = server.events
    assert (first, refused.reason) == (Admitted("own.Service/Work", 0), "line full")
    assert all(type(event) is Admitted and event.wait > 0 for event in waited)


@all_kinds
def test_a_steady_caller_is_sent_on_unless_it_asks_to_stay(kind, admitting, caller):
    server = admitting(kind)
    steady = caller(server, steady=True)
    held = server.hold(steady.channel)
    error = error_of(steady.work, bytes(3_000_000))
    assert error.code() is StatusCode.RESOURCE_EXHAUSTED
    assert full_of(error).wait > 0
    assert wire.NOT_RUN_TRAILER not in dict(error.trailing_metadata())
    staying = steady.work.future(b"stays", metadata=[STAY])
    server.wait_for_load(waiting=1)
    server.release()
    assert [held.result(), staying.result()] == server.ran


@all_kinds
def test_only_a_steady_callers_first_answers_have_a_greeting(kind, admitting, caller):
    def with_trailer(request, context):
        context.set_trailing_metadata([("own", "trailer")])
        return request

    server = admitting(kind, handlers={"Trailer": grpc.unary_unary_rpc_method_handler(with_trailer)})
    for steady, greetings in ((True, wire.GREETINGS), (False, 0), (True, wire.GREETINGS)):
        method = caller(server, steady=steady).channel.unary_unary("/own.Service/Trailer")
        answers = [dict(method.with_call(b"", metadata=[STAY])[1].trailing_metadata()) for _ in range(12)]
        greeted = [bool(wire.greeter_in(each.pop(wire.GREETING_TRAILER, None), NONCE)) for each in answers]
        assert greeted == [True] * greetings + [False] * (12 - greetings)
        assert answers == [{"own": "trailer"}] * 12


@all_kinds
def test_a_call_is_refused_before_its_deadline_and_at_once_when_costs_are_known(kind, admitting, caller):
    def slow(request, context):
        time.sleep(0.3)
        return request

    server = admitting(kind, handlers={"Slow": grpc.unary_unary_rpc_method_handler(slow)})
    plain = caller(server)
    method = plain.channel.unary_unary("/own.Service/Slow")
    for _ in range(2):
        method(b"")
    held = server.hold(plain.channel)
    assert "in time for the deadline" in error_of(method, b"", timeout=0.6).details()
    ahead = [plain.work.future(b"ahead") for _ in range(40)]
    server.wait_for_load(waiting=40)
    assert code_of(method, b"", timeout=10) is StatusCode.RESOURCE_EXHAUSTED
    late, at_once = wait_for(
        lambda: (found := [e for e in server.events if type(e) is Refused])[1:] and found
    )
    assert at_once.wait < late.wait
    server.release()
    assert all(call.result() for call in (held, *ahead))


@all_kinds
def test_a_call_that_is_cancelled_in_line_leaves_it_and_never_runs(kind, admitting, caller):
    server = admitting(kind)
    plain = caller(server)
    held, waiting = server.hold(plain.channel), plain.work.future(b"cancelled")
    server.wait_for_load(waiting=1)
    waiting.cancel()
    server.wait_for_load(waiting=0)
    server.release()
    assert [held.result(), plain.work(b"next")] == server.ran


@all_kinds
def test_calls_cancelled_at_any_moment_leak_no_worker(kind, admitting, caller):
    server = admitting(kind, 2)
    plain = caller(server)
    never = threading.Event()
    without_request = plain.channel.stream_unary("/own.Service/Work").future(iter(never.wait, True))
    for number in range(200):
        call = plain.work.future(b"x")
        time.sleep(number % 10 / 10_000)
        call.cancel()
    without_request.cancel()
    never.set()
    assert plain.work(b"last") == b"last"
    server.wait_for_load(running=0, waiting=0)


@pytest.mark.parametrize("kind", ["sync", "aio-threads"])
def test_a_thread_keeps_its_worker_after_its_caller_has_left(kind, admitting, caller):
    server = admitting(kind)
    steady = caller(server, steady=True)
    server.hold(steady.channel).cancel()
    assert full_of(error_of(steady.work, b"x"))


@all_kinds
def test_health_and_streams_neither_wait_nor_take_a_worker(kind, admitting, caller):
    server = admitting(kind, methods={"*": True, "own.Service/Stream": False})
    plain = caller(server)
    held = server.hold(plain.channel)
    assert health_pb2_grpc.HealthStub(plain.channel).Check(health_pb2.HealthCheckRequest(), timeout=10).status
    stream = plain.stream(b"hold the stream")
    assert next(stream) == b"first"
    server.release(b"hold")
    assert [held.result(), plain.work(b"x", timeout=10)] == [b"hold", b"x"]
    server.release()
    assert list(stream) == [b"hold the stream"]


@all_kinds
@pytest.mark.parametrize("ending", ["read", "cancel"])
def test_a_stream_that_is_chosen_keeps_a_worker_to_its_end(kind, ending, admitting, caller):
    server = admitting(kind, methods={"own.Service/Stream": True})
    plain = caller(server)
    stream = plain.stream(b"hold")
    assert next(stream) == b"first"
    waiting = plain.work.future(b"x")
    server.wait_for_load(running=1, waiting=1)
    if ending == "cancel":
        stream.cancel()
    server.release()
    assert ending == "cancel" or list(stream) == [b"hold"]
    assert waiting.result() == b"x"


@pytest.mark.parametrize("kind", ["sync", "aio-threads"])
def test_handlers_on_threads_keep_their_whole_context(kind, admitting, caller):
    ended = threading.Event()

    def upload(requests, context):
        context.add_callback(ended.set)
        context.send_initial_metadata([("thread", threading.current_thread().name)])
        context.set_trailing_metadata([("deadline", str(current_deadline.get() is not None))])
        context.abort(StatusCode.NOT_FOUND, b"".join(requests).decode())

    with ThreadPoolExecutor(1, "mine") as threads:
        server = admitting(
            kind,
            threads=threads,
            methods={"own.*": True},
            handlers={"Upload": grpc.stream_unary_rpc_method_handler(upload)},
            interceptors=lambda module, admission: [module.PassDeadline(), admission],
        )
        method = caller(server).channel.stream_unary("/own.Service/Upload")
        error = error_of(method, iter([b"a", b"b"]), timeout=10)
    assert (error.code(), error.details()) == (StatusCode.NOT_FOUND, "ab")
    assert dict([*error.initial_metadata(), *error.trailing_metadata()]) == {
        "thread": "mine_0",
        "deadline": "True",
    }
    assert ended.wait(10)


@both_kinds
@pytest.mark.usefixtures("lasting_tickets")
def test_a_place_gets_a_ticket_that_is_good_once_and_cannot_be_made_up(kind, admitting, caller):
    server = admitting(kind)
    steady = caller(server, steady=True)
    held, place = server.hold(steady.channel), steady.take_place()
    server.wait_for_load(places=1)
    server.release(b"hold")
    ticket = ticket_of(place)
    assert full_of(error_of(steady.work, b"the worker is kept"))
    calls = [held, server.hold(caller(server).channel, b"hold for a call that is here")]
    for number, (request, metadata) in enumerate(
        [
            (b"first", []),
            (b"forged", [(wire.TICKET_HEADER, "0" * 32)]),
            (b"ticket", [ticket]),
            (b"again", [ticket]),
        ]
    ):
        calls.append(caller(server).work.future(request, metadata=metadata))
        server.wait_for_load(waiting=number + 1)
    assert list(place) == []
    server.release()
    assert all(call.result() for call in calls)
    assert server.ran[2:] == [b"ticket", b"first", b"forged", b"again"]


@both_kinds
@pytest.mark.usefixtures("lasting_tickets")
@pytest.mark.parametrize("has_ticket", [False, True])
@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_a_place_whose_client_leaves_passes_to_the_next(kind, has_ticket, ending, admitting, caller):
    server = admitting(kind)
    leaving, staying = caller(server, steady=True), caller(server, steady=True)
    held, first = server.hold(staying.channel), leaving.take_place()
    server.wait_for_load(places=1)
    second = staying.take_place()
    server.wait_for_load(places=2)
    if has_ticket:
        server.release()
        ticket_of(first)
    first.cancel() if ending == "cancel" else leaving.channel.close()
    server.wait_for_load(places=1)
    server.release()
    assert [held.result(), staying.work(b"x", metadata=[ticket_of(second)])] == server.ran


@both_kinds
def test_a_frozen_client_loses_all_its_places_with_its_first_ticket(kind, admitting, caller):
    server = admitting(kind)
    frozen = caller(server, steady=True)
    held, places = server.hold(frozen.channel), [frozen.take_place() for _ in range(20)]
    server.wait_for_load(places=20)
    server.release()
    assert [place.code() for place in places] == [StatusCode.OK] * 20
    assert sum(wire.TICKET_HEADER in dict(place.initial_metadata()) for place in places) == 1
    assert [held.result(), frozen.work(b"x")] == server.ran


def auth(module, style):
    """An interceptor that turns callers away itself, or one that wraps handlers, with or without `wraps`."""

    def guard(handler, details):
        allowed = KEY in details.invocation_metadata
        if style == "turns away" and allowed:
            return handler

        def check(request, context):
            if not allowed:
                context.abort(StatusCode.UNAUTHENTICATED, "no key")
            return handler.unary_unary(request, context)

        async def async_check(request, context):
            if not allowed:
                await context.abort(StatusCode.UNAUTHENTICATED, "no key")
            return await handler.unary_unary(request, context)

        wrapper = check if module is grpc_steady.server else async_check
        if style == "wraps":
            functools.update_wrapper(wrapper, handler.unary_unary)
        return grpc.unary_unary_rpc_method_handler(wrapper) if handler.unary_unary else handler

    class Auth(grpc.ServerInterceptor):
        def intercept_service(self, continuation, details):
            return guard(continuation(details), details)

    class AsyncAuth(grpc.aio.ServerInterceptor):
        async def intercept_service(self, continuation, details):
            return guard(await continuation(details), details)

    return Auth() if module is grpc_steady.server else AsyncAuth()


@both_kinds
@pytest.mark.usefixtures("lasting_tickets")
@pytest.mark.parametrize("style", ["turns away", "wraps", "hides"])
@pytest.mark.parametrize("order", [1, -1], ids=["auth first", "auth last"])
def test_neither_the_line_nor_a_ticket_gets_a_call_past_auth(kind, style, order, admitting, caller):
    server = admitting(kind, interceptors=lambda module, admission: [auth(module, style), admission][::order])
    steady = caller(server, steady=True)
    place = steady.take_place(metadata=[KEY])
    assert code_of(steady.work, b"no", metadata=[ticket_of(place)]) is StatusCode.UNAUTHENTICATED
    place.cancel()
    held = steady.work.future(b"hold", metadata=[KEY, STAY])
    wait_for(lambda: server.ran)
    stranger, friend = (
        steady.work.future(b"no", metadata=[STAY]),
        steady.work.future(b"yes", metadata=[KEY, STAY]),
    )
    server.release()
    assert stranger.code() is StatusCode.UNAUTHENTICATED
    assert [held.result(), friend.result()] == server.ran


def test_behind_a_wrapper_that_hides_its_pool_it_still_limits_and_says_so(admitting, caller, caplog):
    grpc_steady.server._sync_admission._warn_of_wrapper.cache_clear()
    server = admitting(
        "sync", pool=3, interceptors=lambda module, admission: [auth(module, "hides"), admission]
    )
    steady = caller(server, steady=True)
    held = steady.work.future(b"hold", metadata=[KEY])
    wait_for(lambda: server.ran)
    assert full_of(error_of(steady.work, b"sent on", metadata=[KEY]))
    staying = steady.work.future(b"stays", metadata=[KEY, STAY])
    server.wait_for_load(waiting=1)
    server.release()
    assert [held.result(), staying.result()] == server.ran
    assert caplog.text.count("Put Admission before it") == 1


@pytest.mark.parametrize("module", [grpc_steady.server, grpc_steady.server.aio])
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"workers": 0}, "workers must be"),
        ({"workers": "8"}, "workers must be a whole number"),
        ({"max_waiting": -1}, "max_waiting must be"),
        ({"methods": ["a.B/C"]}, "methods must be a dict"),
        ({"methods": {"a.B/C": 1}}, "must be of type bool"),
        ({"methods": {"Get": True}}, "must look like"),
        ({"on_event": "log"}, "on_event must be a function"),
        ({"threads": 8}, "threads must be of type Executor"),
    ],
)
def test_a_mistake_names_its_keyword(module, settings, words):
    with pytest.raises((TypeError, ValueError), match=words):
        module.Admission(**{"workers": 1} | settings)


def test_a_grpcio_whose_private_names_have_changed_is_named_at_once(monkeypatch):
    monkeypatch.delattr(grpc._server, "_status")
    with pytest.raises(RuntimeError, match=r"grpc\._server\._status has changed"):
        grpc_steady.server.Admission(1)


@pytest.mark.parametrize("no_admission", [False, True])
def test_grpc_slow_with_workers_is_such_a_server_unless_told_not_to_be(kit, no_admission):
    server = kit.server(in_process=True, workers=1, no_admission=no_admission)
    with slow_stub(server.address, [("grpc.primary_user_agent", wire.user_agent(NONCE))]) as stub:
        held = stub.Post.future(PostRequest(id="held", delay=ms(60_000)))
        wait_for(lambda: stub.Runs(RunsRequest(ids=["held"])).runs["held"])
        code = code_of(stub.Post, PostRequest(delay=ms(1)), timeout=0.2 if no_admission else 10)
        held.cancel()
    assert code is (StatusCode.DEADLINE_EXCEEDED if no_admission else StatusCode.RESOURCE_EXHAUSTED)


def test_grpc_slow_can_finish_a_cancelled_delay_as_a_thread_would(kit):
    server = kit.server(in_process=True, workers=1, finish_cancelled=True)
    with slow_stub(server.address) as stub:
        began = time.monotonic()
        cancelled = stub.Post.future(PostRequest(id="cancelled", delay=ms(300)))
        wait_for(lambda: server.runs("cancelled"))
        cancelled.cancel()
        stub.Post(PostRequest())
    assert time.monotonic() - began >= 0.3


def test_an_interceptor_may_use_a_steady_channel_while_a_waiting_call_is_refused(admitting, caller, server):
    """grpcio runs interceptors under the lock that the end of a refused call needs."""
    asking, checked = threading.Event(), threading.Event()

    class RemoteAuth(grpc.ServerInterceptor):
        def intercept_service(self, continuation, details):
            if KEY in details.invocation_metadata:
                asking.set()
                guarded.wait_for_load(waiting=0)
                with grpc_steady.insecure_channel(server.address) as channel:
                    grpc.channel_ready_future(channel).result(5)
                checked.set()
            return continuation(details)

    guarded = admitting("sync", interceptors=lambda _, admission: [RemoteAuth(), admission])
    plain = caller(guarded)
    held, late = guarded.hold(plain.channel), plain.work.future(b"late", timeout=1)
    guarded.wait_for_load(waiting=1)
    call = plain.work.future(b"authorised", metadata=[KEY])
    assert asking.wait(10)
    assert checked.wait(10)
    guarded.release()
    assert [held.result(), call.result()] == guarded.ran
    assert late.exception()


FORKING = """
import os, grpc
from concurrent.futures import ThreadPoolExecutor
from grpc_steady._support import wire
from grpc_steady.server import Admission
admission = Admission(1)
if child := os.fork():
    os.waitpid(child, 0)
server = grpc.server(ThreadPoolExecutor(1), interceptors=[admission])
server.add_registered_method_handlers("s", {"M": grpc.unary_unary_rpc_method_handler(lambda *_: b"")})
address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
server.start()
with grpc.insecure_channel(address, [("grpc.primary_user_agent", wire.user_agent("0" * 16))]) as channel:
    trailers = dict(channel.unary_unary("/s/M").with_call(b"")[1].trailing_metadata())
print(wire.greeter_in(trailers[wire.GREETING_TRAILER], "0" * 16))
server.stop(None).wait()
"""


def test_servers_that_are_forked_from_one_process_have_names_of_their_own():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, check=True)
    assert len(set(done.stdout.split())) == 2
