"""What `--watch` and `--pings` find on real servers."""

import asyncio
import contextlib
import select
import signal
import socket
import time
from types import SimpleNamespace

import grpclib.server
import pytest
from hyperframe.frame import GoAwayFrame

from grpc_steady._resolver.target import parse_target
from grpc_steady_tools.probe.access import Access
from grpc_steady_tools.probe.findings import Limits
from grpc_steady_tools.probe.survey import Survey
from tests.tools.cli.running import is_safe_for_a_terminal, process, read_until, run
from tests.tools.probe import peers

SERVERS = [peers.grpcio_server, peers.grpc_js_server]


async def survey(target, timeout=10, **settings):
    surveying = Survey(
        target=parse_target(target), access=Access(plaintext=True), timeout=timeout, **settings
    )
    await surveying.run()
    return surveying.findings


def assert_within_jitter(seen, limit):
    # A loaded machine delays both the handshake's end and the GOAWAY.
    assert seen == pytest.approx(limit, abs=limit * 0.1 + 0.15)


@pytest.mark.parametrize("server", SERVERS)
def test_stream_age_and_idle_limits(server):
    options = {
        "grpc.max_concurrent_streams": 3,
        "grpc.max_connection_age_ms": 1200,
        "grpc.max_connection_idle_ms": 600,
    }
    with server(options) as target:
        result = run("probe", target, "--plaintext", "--watch", "6s", "--json")
    assert result.json["max_concurrent_streams"] == 3
    assert_within_jitter(result.json["max_connection_age"], 1.2)
    assert_within_jitter(result.json["max_connection_idle"], 0.6)
    assert result.json["silent_drop"] is None
    assert "watching: 0s of at most 6s" in result.err


@pytest.mark.parametrize("server", SERVERS)
async def test_one_limit_is_not_taken_for_the_other(server):
    with (
        server({"grpc.max_connection_age_ms": 500}) as aging,
        server({"grpc.max_connection_idle_ms": 500}) as idling,
    ):
        aged, idled = await asyncio.gather(survey(aging, watch_for=1), survey(idling, watch_for=1))
    assert_within_jitter(aged.limits.max_connection_age, 0.5)
    assert_within_jitter(idled.limits.max_connection_idle, 0.5)
    assert (aged.limits.max_connection_idle, idled.limits.max_connection_age) == (None, None)


def test_what_was_not_seen_is_reported_as_not_seen():
    with peers.grpcio_server({"grpc.max_connection_age_ms": 60_000}) as target:
        result = run("probe", target, "--plaintext", "--watch", "100ms")
    assert result.out.count("not seen in 100ms") == 3


async def test_grpclib():
    server = grpclib.server.Server([])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await server.start(sock=listener)
        try:
            found = await survey(f"127.0.0.1:{listener.getsockname()[1]}", watch_for=0.2, ping_for=1)
        finally:
            server.close()
            await server.wait_closed()
    assert (found.backends[0].health, found.max_concurrent_streams, found.min_ping_interval) == (
        "UNIMPLEMENTED",
        100,
        0,
    )
    assert found.limits.max_connection_age is None


def answer_unimplemented(connection, session, stream_id):
    headers = [(":status", "200"), ("content-type", "application/grpc"), ("grpc-status", "12")]
    session.send_headers(stream_id, headers, end_stream=True)


class Impatient:
    """A socket whose reads end the connection with `farewell`, once `deadline()` has passed."""

    def __init__(self, connection, deadline, farewell):
        self.sendall = connection.sendall
        self._connection, self._deadline, self._farewell = connection, deadline, farewell

    def recv(self, size):
        if select.select([self._connection], [], [], max(0, self._deadline() - time.monotonic()))[0]:
            return self._connection.recv(size)
        self._farewell(self._connection)
        return b""


def impatient_server(deadline_for, farewell):
    """`deadline_for(accepted_at)` gives the time at which a connection ends if it has nothing to read."""

    def behave(connection):
        accepted_at = time.monotonic()
        peers.http2(answer_unimplemented)(Impatient(connection, lambda: deadline_for(accepted_at), farewell))

    return peers.tcp_server(behave)


def go_away(reason, code=0):
    return lambda connection: connection.sendall(
        GoAwayFrame(error_code=code, additional_data=reason).serialize()
    )


@pytest.mark.parametrize(("code", "name"), [(2, "INTERNAL_ERROR"), (0xBEEF, "code 48879")])
@pytest.mark.parametrize("only_when_quiet", [False, True])
async def test_a_goaway_with_an_error_is_named_and_is_no_limit(code, name, only_when_quiet):
    def deadline(accepted_at):
        return (time.monotonic() if only_when_quiet else accepted_at) + 0.3

    with impatient_server(deadline, go_away(b"", code)) as target:
        found = await survey(target, watch_for=0.8)
    assert (found.limits.max_connection_age, found.limits.max_connection_idle) == (None, None)
    assert f"GOAWAY with {name} after" in found.backends[0].limits.interruption


@pytest.mark.parametrize("settings", [b"", peers.EMPTY_SETTINGS])
async def test_a_goaway_at_the_start_is_named(settings):
    def behave(connection):
        connection.sendall(settings)
        go_away(b"", 12)(connection)
        connection.shutdown(socket.SHUT_WR)
        peers.stay_silent(connection)

    with peers.tcp_server(behave) as target:
        assert "GOAWAY with INADEQUATE_SECURITY" in (await survey(target)).problem.details


@pytest.mark.parametrize(
    ("kind", "body"),
    [(0x0C, b"\0\x0ehttps://a.test"), (0x0C, b"\xff"), (0x0A, b"\xff"), (0x10, b"\0\0\0\1u=1"), (0xEE, b"")],
    ids=["ORIGIN", "broken ORIGIN", "broken ALTSVC", "PRIORITY_UPDATE", "unassigned"],
)
async def test_extension_frames_are_ignored(kind, body):
    frame = bytes([0, 0, len(body), kind, 0, 0, 0, 0, 0]) + body

    def behave(connection):
        padded = SimpleNamespace(recv=connection.recv, sendall=lambda data: connection.sendall(data + frame))
        peers.http2(answer_unimplemented)(padded)

    with peers.tcp_server(behave) as target:
        found = await survey(target, watch_for=0.1)
    assert (found.status, found.backends[0].limits.interruption) == ("healthy", None)


async def test_an_age_limit_that_gives_no_reason_and_its_control_characters():
    told = []
    with impatient_server(lambda accepted_at: accepted_at + 0.5, go_away(b"\x1b[2J\xff")) as target:
        found = await survey(target, watch_for=5, tell=told.append)
    assert_within_jitter(found.limits.max_connection_age, 0.5)
    assert found.limits.max_connection_idle is None
    assert "x1b[2J" in "".join(told)
    assert is_safe_for_a_terminal("".join(told))


async def test_a_restart_is_no_limit():
    restart = time.monotonic() + 0.6
    with impatient_server(
        lambda accepted_at: restart if accepted_at < restart else restart + 60, go_away(b"")
    ) as target:
        found = await survey(target, watch_for=3)
    assert (found.limits.max_connection_age, found.limits.max_connection_idle) == (None, None)
    assert "GOAWAY after" in found.backends[0].limits.interruption


async def test_an_idle_limit_that_starts_with_the_first_call_as_in_nginx():
    def behave(connection):
        used = []

        def answer(*request):
            used.append(True)
            answer_unimplemented(*request)

        peers.http2(answer)(
            Impatient(connection, lambda: time.monotonic() + (0.6 if used else 0.3), go_away(b""))
        )

    with peers.tcp_server(behave) as target:
        assert_within_jitter((await survey(target, watch_for=1)).limits.max_connection_idle, 0.6)


def reset_on_next_use(connection):
    connection.recv(1)
    peers.reset(connection)


async def test_a_forgotten_connection_is_a_silent_drop():
    with contextlib.ExitStack() as servers:
        targets = [
            servers.enter_context(impatient_server(lambda _: time.monotonic() + 0.75, farewell))
            for farewell in (peers.stay_silent, reset_on_next_use)
        ]
        for found in await asyncio.gather(*(survey(target, timeout=0.6, watch_for=1) for target in targets)):
            assert found.limits == Limits(silent_drop=1, silence_survived=0.5)


async def test_ping_limits():
    def allowing(milliseconds):
        limits = {
            "grpc.http2.min_ping_interval_without_data_ms": milliseconds,
            "grpc.http2.max_ping_strikes": 1,
        }
        return peers.grpcio_server(limits, add=peers.standard_services())

    with (
        allowing(800) as lenient,
        peers.grpcio_server(add=peers.standard_services()) as untouched,
        allowing(60_000) as strict,
    ):
        found = await asyncio.gather(
            survey(lenient, ping_for=10), survey(untouched, ping_for=1), survey(strict, ping_for=3.9)
        )
    pings = [one.backends[0].pings for one in found]
    assert [(one.tolerated, one.refused) for one in pings] == [(1, 0.01), (None, 0.01), (None, 1)]
    assert all(one.during_call for one in pings)


def test_ctrl_c_reports_what_was_seen_so_far():
    with (
        peers.grpcio_server({"grpc.max_connection_idle_ms": 300}) as target,
        process("probe", target, "--plaintext", "--watch", "1h") as probing,
    ):
        read_until(probing.stderr, "an unused connection ended")
        probing.send_signal(signal.SIGINT)
        out, err = probing.communicate()
    assert probing.returncode == 130
    assert "idle limit    about" in out
    assert "Traceback" not in err
