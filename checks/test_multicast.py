"""`mdns:///` across hosts on one switch. Each is a network namespace, so this needs root and iproute2.

This process moves into a namespace of its own, which holds the switch and is the client's host.
"""

import contextlib
import itertools
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from zeroconf import DNSOutgoing, ServiceInfo

import grpc_steady
from checks.running import ROOT, run
from grpc_slow.testing import wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from grpc_steady._resolver.schemes import mdns
from grpc_steady.server import Announcement, Drain
from tests.harness.clients import STYLES
from tests.harness.helpers import fails, reach
from tests.harness.load import Load
from tests.resolver.listening import Listener, listed

TARGET, TYPE = "mdns:///orders", "_orders._tcp.local."
HERE = "10.77.0.254"
NUMBERS = itertools.count(1)


@pytest.fixture(scope="module", autouse=True)
def switch():
    with open("/proc/thread-self/ns/net") as before:
        os.unshare(os.CLONE_NEWNET)
        run("ip", "link", "set", "lo", "up")
        run("ip", "link", "add", "switch", "up", "type", "bridge", "mcast_snooping", "0")
        run("ip", "address", "add", f"{HERE}/24", "dev", "switch")
        yield
        os.setns(before, os.CLONE_NEWNET)


@pytest.fixture
def start():
    """`start(name, *flags)` runs grpc-slow on a new host. The process has its `address`."""

    def start(name, *flags, announce="orders"):
        number = next(NUMBERS)
        prepare = f"""
            ip link set lo up
            ip link add eth0 up type veth peer name port{number} netns {os.getpid()}
            ip address add 10.77.0.{number}/24 dev eth0
            ip address add 10.0.0.1/24 dev lo  # on a network that the client is not on
            echo; read _; exec "$@"
        """
        server = ["--listen=0.0.0.0:50051", f"--name={name}", f"--announce={announce}", *flags]
        command = ["unshare", "--net", "sh", "-ec", prepare, "sh", sys.executable, "-m", "grpc_slow", *server]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = stack.enter_context(subprocess.Popen(command, bufsize=0, **pipes))
        stack.callback(process.kill)
        assert process.stdout.readline(), process.stderr.read()
        run("ip", "link", "set", f"port{number}", "master", "switch", "up")
        process.stdin.write(b"\n")
        assert b"listening" in (said := process.stderr.readline()), said
        process.name, process.address = name, f"10.77.0.{number}:50051"
        return process

    with contextlib.ExitStack() as stack:
        yield start


def first_addresses(resolution):
    return {endpoint.addresses[0] for endpoint in resolution.endpoints}


@pytest.mark.parametrize("style", ["future", "aio"])
def test_servers_come_and_go_and_no_call_fails(start, style):
    old = start("old")
    start("other", announce="billing")
    with contextlib.closing(STYLES[style]([], TARGET, None)) as client:
        began = time.monotonic()
        assert client.get().server == "old"
        print(f"the first call took {(time.monotonic() - began) * 1000:.0f} ms")
        with Load(client, rate=50, delay=0.05) as load:
            reach(client, new := start("new"))
            old.terminate()
            wait_for(lambda: old.address not in client.snapshot().addresses)
            assert old.wait(10) == 0
            load.more(10)
        assert not load.failures
        assert {reply.server for reply in load.replies} == {"old", "new"}
        assert new.address in client.snapshot().addresses


def test_a_server_that_dies_without_a_goodbye_fails_no_read(start):
    doomed, other = start("doomed"), start("other")
    with contextlib.closing(STYLES["future"]([], TARGET, None)) as client:
        reach(client, doomed)
        reach(client, other)
        with Load(client, "Get") as load:
            doomed.kill()
            load.more(20)
        assert not load.failures


def test_a_server_on_several_networks_is_one_endpoint_with_ours_first(start):
    server = start("a")
    with Listener(TARGET) as listener:
        [endpoint] = listener.until(listed).endpoints
        assert endpoint.addresses == (server.address, "10.0.0.1:50051")
        server.terminate()
        assert listener.until_error("goodbye").endpoints == ()


def test_tls_keeps_calls_from_an_impostor(start, slow_kit):
    ours, theirs = slow_kit.certificates("orders"), slow_kit.certificates("orders")
    for name, identity in (("impostor", theirs.server), ("real", ours.server)):
        start(name, f"--tls-cert={identity.cert}", f"--tls-key={identity.key}")
    with grpc_steady.secure_channel(TARGET, ours.channel_credentials()) as channel:
        stub = slow_pb2_grpc.SlowStub(channel)
        assert stub.Post(slow_pb2.PostRequest(), timeout=10, wait_for_ready=True).server == "real"
        wait_for(lambda: channel.snapshot().dial_errors)
        assert {stub.Post(slow_pb2.PostRequest(), timeout=10).server for _ in range(20)} == {"real"}


def test_the_docs_client_finds_the_docs_server(slow_kit, monkeypatch):
    page = (ROOT / "docs/discovery.md").read_text(encoding="utf-8")
    client_example, server_example = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    certificates, names, replies = slow_kit.certificates("orders"), {}, []
    monkeypatch.chdir(certificates.ca.parent)
    exec(client_example, names)
    echo = {"Say": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
    pair = certificates.server.key.read_bytes(), certificates.server.cert.read_bytes()
    with names["channel"] as channel, ThreadPoolExecutor(1) as threads:
        say, drain = channel.unary_unary("/Echo/Say"), Drain(notice=0)
        given = {
            "server": grpc.server(threads, [grpc.method_handlers_generic_handler("Echo", echo)], [drain]),
            "credentials": grpc.ssl_server_credentials([pair]),
            "stopping": SimpleNamespace(wait=lambda: replies.append(say(b"hello", timeout=10))),
            "drain": drain,
        }
        exec(server_example, given)
    assert replies == [b"hello"]


def test_silence_is_explained():
    with (
        contextlib.closing(STYLES["sync"]([], TARGET, None)) as client,
        fails("UNAVAILABLE", f"no server on the local network announces {TYPE}"),
    ):
        client.get(wait_for_ready=False)


def test_a_network_that_comes_up_later_is_searched_too(start):
    server = start("a")
    run("ip", "address", "flush", "dev", "switch")
    with Listener(TARGET) as listener:
        listener.until_error("no server")
        run("ip", "address", "add", f"{HERE}/24", "dev", "switch")
        listener.until(lambda heard: first_addresses(heard) == {server.address})


async def test_any_server_can_announce_itself_also_on_loopback_and_under_a_long_name():
    name = "Payment-Gateway-Version-2"
    with Listener(f"mdns:///{name.lower()}") as listener:
        with Announcement(name, "localhost:1"):
            listener.until_listed("127.0.0.1:1")
        async with Announcement(name, "[::]:2"):
            listener.until_listed(f"{HERE}:2")
        listener.until_error("goodbye")


def test_more_servers_than_the_limit_are_left_out(monkeypatch):
    monkeypatch.setattr(mdns, "MAX_SERVERS", 5)
    reply = DNSOutgoing(0x8400)  # an authoritative answer
    for port in range(1, 9):
        info = ServiceInfo(TYPE, f"n{port}.{TYPE}", port, server=f"n{port}.local.", parsed_addresses=[HERE])
        for record in (info.dns_pointer(), info.dns_service(), info.dns_text(), *info.dns_addresses()):
            reply.add_answer_at_time(record, 0)
    with Listener(TARGET) as listener, socket.socket(type=socket.SOCK_DGRAM) as sender:
        listener.until_error("no server")
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(HERE))
        for packet in (b"junk", *reply.packets()):
            sender.sendto(packet, ("224.0.0.251", 5353))
        assert "more than 5 servers" in listener.until(lambda heard: len(heard.endpoints) == 5).error
