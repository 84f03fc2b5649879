"""Targets as people write them, and the errors for those that cannot work."""

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import grpc_steady
from grpc_steady._resolver.address import join_host_port, split_host_port
from grpc_steady._resolver.target import parse_target
from tests.environment.helpers import plain_server

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "host", "port", "nameserver"),
    [
        ("orders:50051", "orders", 50051, None),
        (" orders:50051\r\n", "orders", 50051, None),
        ("orders", "orders", 443, None),
        ("orders:https", "orders", 443, None),
        ("orders.shop.svc.:1", "orders.shop.svc.", 1, None),
        ("my_service:1", "my_service", 1, None),
        ("dns:orders:1", "orders", 1, None),
        ("dns:///orders:1", "orders", 1, None),
        ("DNS:///orders:1", "orders", 1, None),
        ("dns://127.0.0.1/orders:1", "orders", 1, ("127.0.0.1", 53)),
        ("dns://[::1]:5353/orders", "orders", 443, ("::1", 5353)),
        ("dns:53", "dns", 53, None),
        ("dns:https", "dns", 443, None),
        (b"orders:1", "orders", 1, None),
        ("orders:", "orders", 443, None),
    ],
)
def test_names(text, host, port, nameserver):
    target = parse_target(text)
    assert (target.host, target.port, target.nameserver, target.addresses) == (host, port, nameserver, ())


@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        ("127.0.0.1:1", ["127.0.0.1:1"]),
        ("dns:///127.0.0.1", ["127.0.0.1:443"]),
        ("[0:0::1]:1", ["[::1]:1"]),
        ("::1", ["[::1]:443"]),
        ("ipv4:127.0.0.1:1, 127.0.0.2,127.0.0.1:1", ["127.0.0.1:1", "127.0.0.2:443"]),
        ("ipv4:///127.0.0.1:1", ["127.0.0.1:1"]),
        ("[fe80::1%25eth0]:1", ["[fe80::1%eth0]:1"]),
        ("[fe80::1%12]:1", ["[fe80::1%12]:1"]),
        ("ipv6:[fe80::1%25]:1", ["[fe80::1%25]:1"]),
        ("IPv6:[::1]:1,[::1]:2", ["[::1]:1", "[::1]:2"]),
    ],
)
def test_fixed_addresses(text, addresses):
    assert list(parse_target(text).addresses) == addresses


@pytest.mark.parametrize(
    "text", ["unix:a.sock", "unix:80", "unix:///run/a.sock", "unix-abstract:a", "xds:///orders"]
)
def test_other_schemes_are_left_to_grpcio(text):
    target = parse_target(text)
    assert (target.text, target.host, target.addresses) == (text, None, ())


@pytest.mark.parametrize("factory", [grpc_steady.insecure_channel, grpc_steady.aio.insecure_channel])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "host:port"),
        (":50051", "host:port"),
        (b"or ders:1", "not a host name"),
        ("orders:0", "port"),
        ("orders:65536", "port"),
        ("orders:grpc", "port"),
        ("orders:1/path", "port"),
        ("orders:1,orders:2", "host:port"),
        ("or ders:1", "not a host name"),
        ("a..b:1", "not a host name"),
        ("a" * 64 + ":1", "not a host name"),
        ("[orders]:1", "not a host name"),
        ("https://orders:443", "scheme https://"),
        ("dns://orders:1", "three slashes"),
        ("dns://resolver/orders:1", "must be an IP address"),
        ("ipv4:orders:1", "orders"),
        ("ipv4:[::1]:1", "not an ipv4 address"),
        ("ipv4:,", "empty"),
        ("ipv4://127.0.0.1:1", "three slashes"),
        ("unix:", "nothing follows"),
    ],
)
def test_a_wrong_target_fails_at_once_and_says_why(factory, text, cause):
    with pytest.raises(ValueError, match="invalid target") as caught:
        factory(text)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"target": None}, "target"),
        ({"target": ("orders", 1)}, "target"),
        ({"resolver": ["127.0.0.1:1"]}, "resolver"),
        ({"on_event": "print"}, "on_event"),
        ({"policy": {"dns_refresh": 1}}, "policy"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(arguments, name):
    with pytest.raises(TypeError, match=name):
        grpc_steady.insecure_channel(**{"target": "orders:1"} | arguments)


FORMS = [
    "127.0.0.1:+PORT",
    "127.0.0.1:00PORT",
    "localhost:PORT?a=b",
    "dns:///localhost:PORT#a",
    "dns:/localhost:PORT",
    "local%68ost%3APORT",
    "Orders.LocalHost:PORT",
    "ipv4:127.0.0.1:PORT,",
    "ipv4:,127.0.0.1:PORT",
    "ipv4:/127.0.0.1:PORT",
    "ipv4:127.0.0.1:PORT/",
    "ipv4:127.0.0.1%3APORT",
    "[::1%251]:PORT",
    "[::1%1]:PORT",
    "ipv6:[::1%251]:PORT",
    "ipv6:%5B::1%5D:PORT",
    "[::ffff:127.0.0.1]:PORT",
]


@pytest.mark.parametrize("library", [grpc, grpc_steady])
def test_forms_that_grpcio_connects_to(library):
    echo = {"Say": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
    with plain_server(grpc.method_handlers_generic_handler("Echo", echo), "[::]:0") as port:
        for form in FORMS:
            with library.insecure_channel(form.replace("PORT", str(port))) as channel:
                assert channel.unary_unary("/Echo/Say")(form.encode(), timeout=10) == form.encode()


def test_bytes_that_are_no_text_are_refused_at_once():
    with pytest.raises(ValueError, match="utf-8"):
        grpc_steady.insecure_channel(b"\xff:1")


def test_a_query_is_ignored_with_a_warning(caplog):
    grpc_steady.insecure_channel("dns:///orders:1?wait=14s").close()
    assert caplog.messages == ["the end of the target, '?wait=14s', is ignored"]


def test_credentials_of_the_wrong_type_are_named_and_not_shown():
    with pytest.raises(TypeError, match="credentials") as caught:
        grpc_steady.secure_channel("orders:1", b"private key")
    assert "private key" not in str(caught.value)


@quick
@given(st.ip_addresses(), st.integers(1, 65535))
def test_every_spelling_of_an_address_gives_the_same_one(address, port):
    joined = join_host_port(address.exploded, port)
    assert split_host_port(joined) == (str(address), port)
    for prefix in ("", "dns:///", f"ipv{address.version}:"):
        assert parse_target(prefix + joined).addresses == (joined,)


PIECES = st.sampled_from(
    ["dns", "ipv4", "ipv6", "unix", ":", "/", "//", "[", "]", "::1", "1", ",", "%", "\x1b", "."]
)


@quick
@given(st.lists(PIECES | st.text(max_size=2), max_size=8).map("".join))
def test_any_text_is_a_target_or_gets_a_printable_error(text):
    try:
        outcome = 0 < parse_target(text).port < 65536
    except ValueError as error:
        outcome = str(error).startswith("invalid target") and str(error).isprintable()
    assert outcome
