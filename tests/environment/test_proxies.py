"""HTTP proxies are chosen by the target's name, exactly as grpcio chooses them."""

import contextlib
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest

from grpc_steady._policy.options import settle
from grpc_steady._resolver.destination import Destination
from tests.environment.helpers import get
from tests.harness.helpers import fails


class Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.asked_for.append(self.path)
        with socket.create_connection(self.server.upstream) as upstream, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            other = {upstream: self.connection, self.connection: upstream}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@pytest.fixture
def proxy(server, monkeypatch):
    """Whatever it is asked for, it connects to `upstream`."""
    for name in ("grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Tunnel)
    proxy.asked_for, proxy.upstream = [], (server.host, server.port)
    proxy.url = f"http://127.0.0.1:{proxy.server_port}"
    threading.Thread(target=proxy.serve_forever, args=(0.005,)).start()
    yield proxy
    proxy.shutdown()
    proxy.server_close()


async def test_a_name_reaches_the_proxy_as_a_name_and_is_not_looked_up(proxy, connect, kit, monkeypatch):
    monkeypatch.setenv("https_proxy", proxy.url)
    certificates, dns = kit.certificates("slow.test"), kit.dns()
    secure = kit.server(in_process=True, **certificates.server_settings())
    proxy.upstream = secure.host, secure.port
    reply = await get(connect(dns.target("slow.test", 443), certificates.channel_credentials()))
    assert (reply.server, proxy.asked_for, dns.count()) == (secure.name, ["slow.test:443"], 0)


@pytest.mark.parametrize("excluded", ["slow.test", "test", ".test", "other, SLOW.test"])
async def test_an_excluded_name_never_touches_the_proxy(proxy, connect, kit, monkeypatch, excluded):
    monkeypatch.setenv("https_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", excluded)
    assert (await get(connect(kit.cluster(1, in_process=True).target))).server == "server-1"
    assert proxy.asked_for == []


@pytest.mark.parametrize(("dot", "excluded"), [(".", ".test"), (".", "slow.test."), ("", "test.")])
async def test_a_trailing_dot_does_not_make_another_name(proxy, connect, kit, monkeypatch, dot, excluded):
    monkeypatch.setenv("https_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", excluded)
    cluster = kit.cluster(1, in_process=True)
    await get(connect(cluster.dns.target(cluster.name + dot, cluster.port)))
    assert proxy.asked_for == []


@pytest.mark.parametrize("proxied", [True, False])
async def test_the_environment_is_read_when_the_channel_is_made(proxy, connect, server, monkeypatch, proxied):
    monkeypatch.setenv("https_proxy", proxy.url if proxied else "")
    channel = connect(server.address)
    monkeypatch.setenv("https_proxy", "" if proxied else proxy.url)
    await get(channel)
    assert proxy.asked_for == [server.address] * proxied


@pytest.mark.parametrize("target", ["orders.test:1", "127.0.0.1:1", "ipv4:127.0.0.1:1,127.0.0.2:1"])
@pytest.mark.parametrize("login", ["", "me:hunter2@", "me:hunter2/x@"])
def test_the_note_names_the_proxy_and_never_its_password(proxy, monkeypatch, target, login):
    monkeypatch.setenv("https_proxy", f"HTTP://{login}proxy.test:3128/")
    note = Destination(target, None, settle(None, None)).note
    assert "https_proxy" in note
    assert "hunter2" not in note
    assert ("proxy.test:3128" in note) == ("/" not in login)


async def test_the_error_says_that_a_proxy_is_in_the_way(proxy, connect, server, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://me:hunter2@127.0.0.1:1")
    with fails("UNAVAILABLE", "proxy at 127.0.0.1:1") as caught:
        await get(connect(server.address), wait_for_ready=False)
    assert "hunter2" not in str(caught.value)


SETTINGS = [
    ("localhost", {"http_proxy": "{}"}, True),
    ("localhost", {"grpc_proxy": "{}", "no_proxy": "localhost", "grpc.enable_http_proxy": 1}, False),
    ("localhost", {"HTTPS_PROXY": "{}"}, False),
    ("localhost", {"grpc_proxy": "", "https_proxy": "{}"}, False),
    ("localhost", {"grpc_proxy": "{}", "no_proxy": "host"}, True),
    ("localhost", {"grpc_proxy": "{}", "no_proxy": "*"}, True),
    ("localhost", {"grpc_proxy": "{}", "no_proxy": "127.0.0.0/8,::1"}, True),
    ("localhost", {"grpc_proxy": "{}", "no_proxy": "a, LocalHost"}, False),
    ("localhost", {"grpc_proxy": "{}", "no_proxy": ".localhost"}, False),
    ("localhost", {"grpc_proxy": "{}", "no_grpc_proxy": "other", "no_proxy": "localhost"}, True),
    ("localhost", {"grpc_proxy": "{}", "grpc.enable_http_proxy": 0}, False),
    ("localhost", {"grpc.http_proxy": "{}"}, True),
    ("localhost", {"grpc.http_proxy": "{}", "no_proxy": "localhost"}, False),
    ("127.0.0.1", {"grpc_proxy": "{}"}, True),
    ("127.0.0.1", {"grpc_proxy": "{}", "no_proxy": "127.0.0.1"}, False),
    ("127.0.0.1", {"grpc_proxy": "{}", "no_proxy": "10.0.0.0/8,::/0"}, True),
    ("127.0.0.1", {"grpc_proxy": "{}", "no_proxy": "127.0.0.9/24"}, False),
    ("127.0.0.1", {"grpc_proxy": "{}", "no_proxy": "127.0.0.0/8"}, False),
]


async def test_the_proxy_is_used_just_when_grpcio_uses_it(proxy, connect, server, monkeypatch):
    for host, settings, proxied in SETTINGS:
        target, options = f"{host}:{server.port}", [("grpc.use_local_subchannel_pool", 1)]
        with monkeypatch.context() as environment:
            for name, value in settings.items():
                setting = proxy.url if value == "{}" else value
                options.append((name, setting)) if "." in name else environment.setenv(name, setting)
            proxy.asked_for.clear()
            with grpc.insecure_channel(target, options) as plain:
                await get(plain)
            assert proxy.asked_for == [target] * proxied, settings
            await get(connect(target, options=options))
            assert proxy.asked_for == [target] * proxied * 2, settings
