"""Response streams: retried until the first response, then resumed or reported."""

import time

import grpc
import pytest

from grpc_slow.testing import wait_for
from grpc_slow.v1.slow_pb2 import Reply
from grpc_steady.events import Attempt, Retrying
from tests.harness.clients import request
from tests.harness.helpers import NEVER, everywhere, fails, numbers, until_steady, wait_open

# Of two responses, one that arrives together with the break may be left for the next attempt to send.
BEFORE_A_RESUME = ([0], [0, 1])


def from_next_number(request, last):
    request.start = last.number + 1
    return request


def read_until_failure(stream, code, *phrases):
    replies = []
    with fails(code, *phrases):
        replies.extend(stream)
    return numbers(replies)


@pytest.mark.parametrize("headers_first", [False, True])
def test_a_stream_is_retried_until_its_first_response(connect, server, headers_first):
    client = connect(server, methods=everywhere())
    replies = list(client.download(count=3, failure={"fail_first": 2, "headers_first": headers_first}))
    assert [(reply.number, reply.attempt) for reply in replies] == [(0, 3), (1, 3), (2, 3)]


def test_an_empty_stream_ends_well_after_a_retry(connect, server):
    assert list(connect(server, methods=everywhere()).download(count=0, failure={"fail_first": 1})) == []


def test_a_cut_stream_without_resume_gives_its_responses_and_then_the_error(connect, server):
    stream = connect(server, methods=everywhere()).download(pace={"break_after": 3})
    assert read_until_failure(stream, "UNAVAILABLE", "attempt 1") == [0, 1, 2]
    assert server.stats().calls == 1


def test_a_stream_that_is_cut_before_it_is_read_repeats_no_response(connect, server):
    stream = connect(server, methods=everywhere()).download(count=4, pace={"break_after": 2})
    wait_for(lambda: server.stats().calls)
    wait_open(server, 0)
    assert read_until_failure(stream, "UNAVAILABLE") == [0, 1]


def test_with_resume_each_number_comes_once_however_often_it_is_cut(connect, server):
    client = connect(server, methods=everywhere(resume=from_next_number))
    assert numbers(client.download(count=20, pace={"break_after": 3})) == list(range(20))
    assert len(client.events(Retrying, reason="resume")) >= 6


def test_a_reset_under_a_slow_reader_loses_and_repeats_nothing(connect, kit, server):
    relay, replies = kit.relay(server.address), []
    for reply in connect(relay, methods=everywhere(resume=from_next_number)).download(count=60, size=200_000):
        replies.append(reply)
        if reply.number in (5, 30):
            relay.reset()
    assert numbers(replies) == list(range(60))
    assert replies[-1].attempt > 1


def test_resuming_gives_up_when_it_makes_no_progress(connect, server):
    def into_failure(request, last):
        request.failure.SetInParent()
        request.pace.Clear()
        return from_next_number(request, last)

    stream = connect(server, methods=everywhere(resume=into_failure)).download(pace={"break_after": 2})
    assert read_until_failure(stream, "UNAVAILABLE") in BEFORE_A_RESUME
    assert server.stats().calls == 4


def test_a_failure_that_is_not_worth_repeating_is_not_resumed(connect, server):
    client = connect(server, methods=everywhere(resume=from_next_number))
    stream = client.download(pace={"break_after": 2}, failure={"status": "PERMISSION_DENIED"})
    assert read_until_failure(stream, "PERMISSION_DENIED") == [0, 1]


@pytest.mark.parametrize(
    "resume", [lambda request, last: 1 / 0, lambda request, last: None], ids=["raises", "None"]
)
def test_a_broken_resume_function_ends_the_call_with_an_error(connect, server, log, resume):
    stream, replies = connect(server, methods=everywhere(resume=resume)).download(pace={"break_after": 2}), []
    with pytest.raises(grpc.RpcError):
        replies.extend(stream)
    assert numbers(replies) in BEFORE_A_RESUME
    assert server.stats().calls == 1
    assert log.errors.pop()


def test_silence_within_a_stream_ends_it_and_names_the_setting(connect, server):
    stream = (
        connect(server, methods=everywhere(message_timeout=0.2)).ready().download(pace={"stall_after": 2})
    )
    assert read_until_failure(stream, "DEADLINE_EXCEEDED", "Method.message_timeout") == [0, 1]
    wait_open(server, 0)


def test_a_stream_that_stalls_is_resumed(connect, server):
    client = connect(server, methods=everywhere(message_timeout=0.15, resume=from_next_number))
    assert numbers(client.download(count=5, pace={"stall_after": 2})) == list(range(5))


def test_a_paced_stream_may_outlast_the_message_timeout(connect, server):
    client = connect(server, methods=everywhere(message_timeout=0.3)).ready()
    assert numbers(client.download(count=10, pace={"interval": 0.04})) == list(range(10))


def test_a_slow_reader_is_not_taken_for_a_silent_server(connect, server):
    client = connect(server, methods=everywhere(message_timeout=0.2), follow=True).ready()
    stream, replies = client.download(count=5), []
    for _ in range(2):
        time.sleep(0.25)
        replies.append(next(stream))
    assert numbers([*replies, *stream]) == list(range(5))
    assert len(client.events(Attempt)) == 1


def test_a_chat_that_goes_silent_ends_too(connect, server):
    client = connect(server, methods=everywhere(message_timeout=0.2)).ready()
    stream = client.chat([request("Chat"), request("Chat", delay=NEVER)])
    assert read_until_failure(stream, "DEADLINE_EXCEEDED", "Method.message_timeout") == [0]


def test_a_reader_that_stops_holds_the_server_back(connect, scripted):
    sent = []

    def download(request, context):
        for number in range(1000):
            sent.append(number)
            yield Reply(number=number, payload=bytes(1_000_000))

    stream = connect(scripted(Download=download), methods=everywhere(resume=from_next_number)).download()
    next(stream)
    assert until_steady(sent) < 50
    stream.cancel()
