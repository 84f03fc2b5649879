"""_resolver/proxy.py takes the decision that grpcio takes."""

import select
import socket

import pytest

from grpc_slow.testing import wait_for
from grpc_steady._resolver.proxy import proxy_for
from tests.conformance.peer import METHOD

HOST = "orders.shop.test"
PROXY = "http://PROXY"
EXCLUDING = [
    HOST,
    HOST.upper(),
    "shop.test",
    ".shop.test",
    f".{HOST}",
    "other.test,shop.test",
    "other.test, shop.test ",
]
NOT_EXCLUDING = [
    "",
    ",",
    "*",
    "*.shop.test",
    "hop.test",
    "orders",
    f"{HOST}:PORT",
    "127.0.0.0/8",
    f"x.{HOST}",
]
CASES = [
    ({}, False),
    ({"grpc_proxy": PROXY}, True),
    ({"https_proxy": PROXY}, True),
    ({"http_proxy": PROXY}, True),
    ({"http_proxy": "http://user:secret@PROXY/"}, True),
    ({"https_proxy": "HTTP://PROXY"}, True),
    ({"https_proxy": "http://PROXY/path?query"}, True),
    ({"https_proxy": "http://me@corp:secret@PROXY"}, True),
    ({"https_proxy": "http://me%40corp:secret@PROXY"}, True),
    ({"https_proxy": " http://PROXY"}, False),
    ({"https_proxy": "http://"}, False),
    ({"HTTPS_PROXY": PROXY}, False),
    ({"https_proxy": "https://PROXY"}, False),
    ({"https_proxy": "PROXY"}, False),
    ({"grpc_proxy": "", "https_proxy": PROXY}, False),
    ({"https_proxy": "", "http_proxy": PROXY}, False),
    ({"grpc.http_proxy": PROXY}, True),
    ({"grpc.http_proxy": "", "http_proxy": PROXY}, False),
    ({"grpc.http_proxy": PROXY, "no_proxy": HOST}, False),
    ({"grpc.enable_http_proxy": 0, "http_proxy": PROXY}, False),
    ({"http_proxy": PROXY, "NO_PROXY": HOST}, True),
    ({"http_proxy": PROXY, "no_grpc_proxy": HOST}, False),
    ({"http_proxy": PROXY, "no_grpc_proxy": "", "no_proxy": HOST}, True),
    *(({"http_proxy": PROXY, "no_proxy": entry}, False) for entry in EXCLUDING),
    *(({"http_proxy": PROXY, "no_proxy": entry}, True) for entry in NOT_EXCLUDING),
]


@pytest.mark.parametrize(("settings", "proxied"), CASES, ids=str)
def test_whether_a_name_goes_through_the_proxy(kit, dial, peer, monkeypatch, settings, proxied):
    dns = kit.dns()
    dns.set(HOST, ["127.0.0.1"])
    for name in ("grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address, options = f"127.0.0.1:{proxy.getsockname()[1]}", {}
        for name, value in settings.items():
            if isinstance(value, str):
                value = value.replace("PROXY", address).replace("PORT", str(peer.port))
            if name.startswith("grpc."):
                options[name] = value
            else:
                monkeypatch.setenv(name, value)
        future = dial(dns.target(HOST, peer.port), *options.items()).unary_unary(METHOD).future(b"")
        wait_for(lambda: peer.calls or select.select([proxy], [], [], 0)[0])
        future.cancel()
    assert (not peer.calls) == proxied
    ours = proxy_for(
        HOST,
        proxy_option=options.get("grpc.http_proxy"),
        enabled_option=options.get("grpc.enable_http_proxy"),
    )
    assert bool(ours) == proxied
