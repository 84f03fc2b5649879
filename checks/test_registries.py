"""`srv:///` against dnsmasq, and the docs' watch against etcd. Both programs must be on the PATH."""

import base64
import contextlib
import json
import os
import platform
import re
import socket
import subprocess
import threading
from urllib.request import ProxyHandler, build_opener

import pytest

import grpc_steady
from checks.running import ROOT
from grpc_slow.testing import wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from tests.resolver.listening import Listener, listed

NAME = "_grpc._tcp.orders.test"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(port, *command, **options):
    def is_listening():
        assert process.poll() is None, f"{command[0]} ended"
        with socket.socket() as trial:
            return trial.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            wait_for(is_listening, 30)
            yield
        finally:
            process.kill()


def dnsmasq(port, *records):
    alone = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/test/"]
    place = ["--bind-interfaces", "--listen-address=127.0.0.1", f"--port={port}"]
    return serving(port, "dnsmasq", *alone, *place, *records)


def answering(channel):
    return slow_pb2_grpc.SlowStub(channel).Get(slow_pb2.GetRequest(), timeout=20).server


def test_srv_priorities_and_weights(slow_kit):
    heavy, light, spare = (
        slow_kit.server(in_process=True, name=name) for name in ("heavy", "light", "spare")
    )
    port, ranks = free_port(), {heavy: "10,3", light: "10,1", spare: "20,1"}
    records = [f"--srv-host={NAME},node.test,{server.port},{rank}" for server, rank in ranks.items()]
    policy = grpc_steady.Policy(balance="round_robin")
    with (
        dnsmasq(port, "--host-record=node.test,127.0.0.1", *records),
        grpc_steady.insecure_channel(f"srv://127.0.0.1:{port}/{NAME}", policy=policy) as channel,
    ):
        for server in (heavy, light):
            wait_for(lambda server=server: answering(channel) == server.name)
        names = [answering(channel) for _ in range(400)]
        assert names.count("heavy") == pytest.approx(300, abs=45)
        assert "spare" not in names
        heavy.drain()
        light.drain()
        assert answering(channel) == "spare"


def test_srv_answers_too_large_for_a_datagram_and_a_server_that_restarts():
    port, hosts = free_port(), {f"n{number}.test": f"127.0.1.{number}" for number in range(1, 201)}
    records = [f"--srv-host={NAME},{name},1" for name in hosts]
    addresses = [f"--host-record={name},{host}" for name, host in hosts.items()]
    with Listener(f"srv://127.0.0.1:{port}/{NAME}", refresh=0.1) as listener:
        with dnsmasq(port, *records, *addresses):
            everything = listed(listener.until_listed(*(f"{host}:1" for host in hosts.values())))
        assert listed(listener.until_error("look-up failed")) == everything
        with dnsmasq(port, records[0], *addresses):
            listener.until_listed("127.0.1.1:1")


def test_the_docs_watch_follows_etcd_through_a_restart(slow_kit, tmp_path):
    port, old, new = free_port(), *(slow_kit.server(in_process=True, name=name) for name in ("old", "new"))
    url, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    flags = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--listen-peer-urls={peer}"]
    environment = os.environ | {"ETCD_UNSUPPORTED_ARCH": platform.machine().replace("aarch64", "arm64")}

    def etcd():
        return serving(port, "etcd", f"--data-dir={tmp_path / 'data'}", *flags, env=environment)

    def change(action, **fields):
        body = {name: base64.b64encode(value.encode()).decode() for name, value in fields.items()}
        build_opener(ProxyHandler({})).open(f"{url}/v3/kv/{action}", json.dumps(body).encode(), 30).close()

    page = (ROOT / "docs/discovery.md").read_text(encoding="utf-8")
    [example] = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "etcd" in block]
    names = {}
    exec(example.replace("127.0.0.1:2379", f"127.0.0.1:{port}"), names)
    with names["channel"] as channel:
        with etcd():
            change("put", key="orders/1", value=old.address)
            change("put", key="other/1", value="127.0.0.1:1")
            assert answering(channel) == "old"
            change("put", key="orders/2", value=new.address)
            change("deleterange", key="orders/1")
            wait_for(lambda: channel.snapshot().addresses == (new.address,))
        wait_for(lambda: channel.snapshot().lookup_error)
        assert answering(channel) == "new"
        with etcd():
            change("put", key="orders/2", value=old.address)
            wait_for(lambda: answering(channel) == "old", 30)
            assert channel.snapshot().lookup_error is None
            channel.close()
            wait_for(lambda: "grpc-steady-watch" not in [thread.name for thread in threading.enumerate()])
