"""The `grpc-slow` command as a process, and what stops it from starting."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from importlib.metadata import version

import pytest
from grpc import StatusCode

from grpc_slow.testing import Server, StartError
from grpc_slow.v1.slow_pb2 import ChatRequest, DownloadRequest, GetRequest
from tests.server.calls import code_of, ms, plain_channel, read_all, slow_stub

COMMAND = [sys.executable, "-m", "grpc_slow"]


@contextlib.contextmanager
def running(*flags, **variables):
    with subprocess.Popen(
        [*COMMAND, *flags], stderr=subprocess.PIPE, text=True, env=os.environ | variables
    ) as process:
        try:
            yield process, re.search(r"listening on (\S+)", process.stderr.readline())[1]
        finally:
            process.kill()


def run(*flags):
    return subprocess.run([*COMMAND, *flags], capture_output=True, text=True, timeout=30)


def test_it_tells_its_version():
    assert run("--version").stdout == f"grpc-slow {version('grpc-steady')}\n"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_one_line_and_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([*COMMAND, "--version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot write the output" in result.stderr


def test_it_serves_without_admin_and_finishes_open_calls_on_sigterm():
    variables = {"GRPC_SLOW_NAME": "mine", "GRPC_SLOW_DRAIN_NOTICE": "0"}
    with running("--listen", "127.0.0.1:0", **variables) as (process, address), slow_stub(address) as stub:
        with plain_channel(address) as channel:
            assert code_of(channel.unary_unary("/slow.v1.Admin/SetFaults"), b"") == StatusCode.UNIMPLEMENTED
        call = stub.Download(DownloadRequest(count=4, pace={"interval": ms(100)}))
        assert next(call).server == "mine"
        process.terminate()
        replies, code = read_all(call)
        assert (len(replies), code) == (3, StatusCode.OK)
        assert process.wait(10) == 0


def test_a_second_ctrl_c_stops_it_at_once_and_quietly():
    with (
        running("--listen=127.0.0.1:0", "--drain-notice=0") as (process, address),
        slow_stub(address) as stub,
    ):
        call = stub.Chat(iter([ChatRequest(), ChatRequest(delay=ms(600_000))]))
        next(call)
        process.send_signal(signal.SIGINT)
        assert "draining" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0
        assert process.stderr.read() == "grpc-slow: stopped\n"


def test_a_taken_port_is_one_line_and_a_failure(server):
    second = run("--listen", server.address)
    assert second.returncode == 1
    assert second.stderr == f"grpc-slow: cannot listen on {server.address}: the port is already in use\n"


def test_a_bad_flag_is_one_harmless_line():
    result = run("--\x1b[2Jdelay")
    assert result.returncode == 2
    assert result.stderr == "grpc-slow: unrecognized arguments: --\\x1b[2Jdelay (see --help)\n"


def test_help_shows_flags_with_their_defaults():
    assert re.search(r"--keepalive-min-time TIME[^-]*\(default:\s+300s\)", run("--help").stdout)


def test_a_port_that_another_server_offers_to_share_is_taken_too():
    with (
        socket.create_server(("127.0.0.1", 0), reuse_port=True) as other,
        pytest.raises(StartError, match="in use"),
    ):
        Server(host="localhost", port=other.getsockname()[1], in_process=True)


def test_a_unix_socket_is_served_and_not_stolen(tmp_path_factory):
    listen = f"unix:{tmp_path_factory.mktemp('s') / 's'}"
    with running("--listen", listen) as (_, address), slow_stub(address) as stub:
        assert "in use" in run("--listen", listen).stderr
        assert code_of(stub.Get, GetRequest()) == StatusCode.OK
