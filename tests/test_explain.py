"""Each test provokes the real error, so that a change in grpcio's wording fails here."""

import datetime
import errno
import os
import socket
import ssl
import threading

import dns.rcode
import grpc
import pytest
import trustme

import grpc_steady
from grpc_slow.testing import async_wait_for
from grpc_steady import Cause, Explanation, explain
from tests.tools.probe import peers

TRUST = grpc.ssl_channel_credentials(peers.CA.cert_pem.bytes())
QUICK_DIAL = {"grpc.min_reconnect_backoff_ms": 200, "grpc.initial_reconnect_backoff_ms": 100}


def open_channel(module, target, credentials, options, compression):
    options = dict(options or {})
    policy = {}
    if module in (grpc_steady, grpc_steady.aio) and options == QUICK_DIAL:
        options, policy = {}, {"policy": grpc_steady.Policy(connect_timeout=0.2)}
    if credentials:
        return module.secure_channel(target, credentials, list(options.items()), compression, **policy)
    return module.insecure_channel(target, list(options.items()), compression, **policy)


@pytest.fixture(params=[grpc, grpc.aio, grpc_steady, grpc_steady.aio], ids=lambda module: module.__name__)
def fail(request):
    """Make one call on each kind of channel, and return its error."""
    module = request.param

    async def fail(
        target, credentials=None, options=None, *, method="Echo", size=0, compression=None, timeout=20, **more
    ):
        channel = open_channel(module, target, credentials, options, compression)
        call = channel.unary_unary(f"/t.T/{method}")
        arguments = {"timeout": timeout, "wait_for_ready": False, **more}
        if isinstance(channel, grpc.aio.Channel):
            async with channel:
                with pytest.raises(grpc.RpcError) as caught:
                    await call(b"x" * size, **arguments)
        else:
            with channel, pytest.raises(grpc.RpcError) as caught:
                call(b"x" * size, **arguments)
        return caught.value

    return fail


def assert_cause(error, cause, **hints):
    assert explain(error, **hints).cause is cause, error


async def test_closed_port_and_missing_socket_file(fail, tmp_path):
    with peers.closed_port() as target:
        assert_cause(await fail(target), Cause.REFUSED)
    assert_cause(await fail("unix:no-such.sock"), Cause.REFUSED)


@pytest.mark.parametrize("end", [peers.reset, lambda connection: connection.shutdown(socket.SHUT_WR)])
async def test_connection_ends_under_a_call(fail, end):
    with peers.tcp_server(peers.http2(lambda connection, *_: end(connection))) as target:
        assert_cause(await fail(target), Cause.RESET)


@pytest.mark.parametrize("credentials", [None, TRUST], ids=["plaintext", "tls"])
async def test_silent_socket(fail, credentials):
    with peers.tcp_server(peers.stay_silent) as target:
        assert_cause(await fail(target, credentials, QUICK_DIAL), Cause.CONNECT_TIMED_OUT)


async def test_deadline(fail):
    with peers.grpcio_server() as target:
        assert_cause(await fail(target, method="Hang", timeout=0.02), Cause.TIMED_OUT)


async def test_frozen_server(fail):
    def freeze(connection):
        connection.sendall(peers.EMPTY_SETTINGS)
        peers.stay_silent(connection)

    options = {"grpc.keepalive_time_ms": 50, "grpc.http2.ping_timeout_ms": 50}
    with peers.tcp_server(freeze) as target:
        assert_cause(await fail(target, options=options), Cause.PING_TIMED_OUT)


@pytest.mark.parametrize(
    ("rcode", "cause"),
    [
        (dns.rcode.NXDOMAIN, Cause.HOST_NOT_FOUND),
        (dns.rcode.NOERROR, Cause.HOST_NOT_FOUND),
        (dns.rcode.SERVFAIL, Cause.DNS_FAILED),
    ],
)
async def test_dns(fail, rcode, cause):
    with peers.name_server(rcode) as name_server:
        assert_cause(await fail(f"dns://{name_server}/orders.test.:1"), cause)
        # A second look-up may be under way, and would hang once the name server is gone.
        await async_wait_for(lambda: "grpc-steady-dns" not in [one.name for one in threading.enumerate()])


def years(start, end):
    return {"not_before": datetime.datetime(start, 1, 1), "not_after": datetime.datetime(end, 1, 1)}


BAD_CERTIFICATES = [
    (peers.server_credentials("other.test"), Cause.TLS_NAME),
    (peers.server_credentials(issuer=trustme.CA()), Cause.TLS_TRUST),
    (peers.server_credentials(**years(2000, 2001)), Cause.TLS_EXPIRED),
    (peers.server_credentials(**years(2200, 2201)), Cause.TLS_EXPIRED),
    (None, Cause.TLS_AGAINST_PLAINTEXT),
]


@pytest.mark.parametrize(("credentials", "cause"), BAD_CERTIFICATES)
async def test_tls(fail, credentials, cause):
    with peers.grpcio_server(credentials=credentials) as target:
        assert_cause(await fail(target, TRUST), cause)


@pytest.mark.parametrize(("credentials", "cause"), BAD_CERTIFICATES)
def test_tls_errors_of_the_standard_library(credentials, cause):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    peers.CA.configure_trust(context)
    with (
        peers.grpcio_server(credentials=credentials) as target,
        socket.create_connection(target.split(":")) as connection,
        pytest.raises(ssl.SSLError) as caught,
    ):
        context.wrap_socket(connection, server_hostname="127.0.0.1")
    assert_cause(caught.value, cause)


async def test_plaintext_against_tls(fail):
    with peers.grpcio_server(credentials=peers.server_credentials()) as target:
        assert_cause(await fail(target), Cause.PLAINTEXT_AGAINST_TLS)


async def test_missing_client_certificate(fail):
    with peers.grpcio_server(credentials=peers.server_credentials(mutual=True)) as target:
        assert_cause(await fail(target, TRUST), Cause.TLS_CLIENT_CERTIFICATE, secure=True)
    with peers.tcp_server(peers.behind_tls(peers.stay_silent, mutual=True)) as target:
        assert_cause(await fail(target, TRUST), Cause.TLS_CLIENT_CERTIFICATE)


async def test_http1(fail):
    with peers.http1_server() as target:
        assert_cause(await fail(target), Cause.HTTP1)
    with peers.tcp_server(peers.behind_tls(peers.stay_silent, alpn=["http/1.1"])) as target:
        assert_cause(await fail(target, TRUST), Cause.HTTP1)


@pytest.mark.parametrize("behave", [peers.send_endlessly(b"SSH-2.0\r\n"), peers.web_server(404)])
async def test_not_grpc(fail, behave):
    with peers.tcp_server(behave) as target:
        assert_cause(await fail(target), Cause.NOT_GRPC)


@pytest.mark.parametrize(
    ("code", "reason", "cause"),
    [(11, b"too_many_pings", Cause.TOO_MANY_PINGS), (0, b"max_age", Cause.MAX_AGE)],
)
async def test_goaway_and_then_a_bare_close(fail, code, reason, cause):
    def go_away(connection, session, stream_id):
        session.close_connection(code, reason, last_stream_id=stream_id)
        connection.sendall(session.data_to_send())
        connection.shutdown(socket.SHUT_WR)

    with peers.tcp_server(peers.http2(go_away)) as target:
        assert_cause(await fail(target), cause)


def test_too_many_pings():
    options = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    with (
        peers.grpcio_server({"grpc.http2.max_ping_strikes": 1}) as target,
        grpc.insecure_channel(target, options) as channel,
    ):
        assert_cause(channel.unary_unary("/t.T/Hang").future(b"").exception(), Cause.TOO_MANY_PINGS)


async def test_max_age(fail):
    options = {"grpc.max_connection_age_ms": 200, "grpc.max_connection_age_grace_ms": 50}
    with peers.grpcio_server(options) as target:
        assert_cause(await fail(target, method="Hang"), Cause.MAX_AGE)


@pytest.mark.parametrize(
    ("side", "option", "cause"),
    [
        ("client", "grpc.max_send_message_length", Cause.REQUEST_TOO_LARGE_FOR_CLIENT),
        ("client", "grpc.max_receive_message_length", Cause.RESPONSE_TOO_LARGE_FOR_CLIENT),
        ("server", "grpc.max_send_message_length", Cause.RESPONSE_TOO_LARGE_FOR_SERVER),
        ("server", "grpc.max_receive_message_length", Cause.REQUEST_TOO_LARGE_FOR_SERVER),
    ],
)
async def test_message_too_large_names_the_side(fail, side, option, cause):
    limits = {side: {option: 100}}
    with peers.grpcio_server(limits.get("server")) as target:
        error = await fail(target, options=limits.get("client"), size=1000)
    assert_cause(error, cause)
    assert option in explain(error).cure


async def test_message_too_large_once_decompressed(fail):
    limit = {"grpc.max_receive_message_length": 1000}
    with peers.grpcio_server(limit) as target:
        error = await fail(target, size=9000, compression=grpc.Compression.Gzip)
    assert_cause(error, Cause.MESSAGE_TOO_LARGE)


@pytest.mark.parametrize(("status", "cause"), [(502, Cause.BAD_GATEWAY), (401, Cause.UNKNOWN)])
async def test_a_proxys_own_answer(fail, status, cause):
    with peers.tcp_server(peers.web_server(status)) as target:
        assert_cause(await fail(target), cause)


async def test_not_serving(fail):
    config = '{"loadBalancingPolicy": "round_robin", "healthCheckConfig": {"serviceName": ""}}'
    with peers.grpcio_server(add=peers.standard_services("NOT_SERVING")) as target:
        assert_cause(await fail(target, options={"grpc.service_config": config}), Cause.NOT_SERVING)


async def test_metadata_too_large_and_unknown_method(fail):
    with peers.grpcio_server() as target:
        assert_cause(await fail(target, metadata=[("a", "x" * 40_000)]), Cause.METADATA_TOO_LARGE)
        assert_cause(await fail(target, method="Missing"), Cause.UNIMPLEMENTED)


def test_an_applications_own_words_are_not_taken_for_the_connections():
    empty = grpc.aio.Metadata()
    error = grpc.aio.AioRpcError(grpc.StatusCode.INTERNAL, empty, empty, "database: Connection refused")
    assert_cause(error, Cause.UNKNOWN)


def test_address_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        host, port = taken.getsockname()
        with pytest.raises(OSError, match="in use") as caught:
            socket.create_server((host, port))
        assert_cause(caught.value, Cause.ADDRESS_IN_USE)
        with pytest.raises(RuntimeError) as caught, peers.grpcio_server(address=f"{host}:{port}"):
            pass
        assert_cause(caught.value, Cause.CANNOT_LISTEN)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (OSError(errno.ECONNREFUSED, ""), Cause.REFUSED),
        (OSError(errno.ECONNRESET, ""), Cause.RESET),
        (OSError(errno.ETIMEDOUT, ""), Cause.TIMED_OUT),
        (OSError(errno.ENETUNREACH, ""), Cause.UNREACHABLE),
        (socket.gaierror(socket.EAI_NONAME, ""), Cause.HOST_NOT_FOUND),
        (socket.gaierror(socket.EAI_AGAIN, ""), Cause.DNS_FAILED),
        (grpc.FutureTimeoutError(), Cause.TIMED_OUT),
        (grpc.RpcError(), Cause.UNKNOWN),
        (ssl.SSLError(), Cause.UNKNOWN),
        (KeyError("x"), Cause.UNKNOWN),
    ],
)
def test_other_exceptions(error, cause):
    assert_cause(error, cause)


@pytest.mark.parametrize("number", [errno.ENETUNREACH, errno.EHOSTUNREACH])
def test_no_route_is_told_by_the_systems_words(number):
    with peers.closed_port() as target, grpc.insecure_channel(target) as channel:
        refused = channel.unary_unary("/t.T/Echo").future(b"").exception()
    details = refused.details().replace(os.strerror(errno.ECONNREFUSED), os.strerror(number))
    empty = grpc.aio.Metadata()
    assert_cause(grpc.aio.AioRpcError(refused.code(), empty, empty, details), Cause.UNREACHABLE)


def test_wrapped_errors_are_unwrapped_even_in_a_cycle():
    outer, inner = RuntimeError(), RuntimeError()
    outer.__cause__, inner.__cause__ = inner, outer
    assert_cause(outer, Cause.UNKNOWN)
    inner.__cause__ = OSError(errno.ECONNREFUSED, "")
    assert_cause(outer, Cause.REFUSED)


def test_every_cause_has_a_cure_of_its_own():
    assert len({Explanation(cause).cure for cause in Cause}) == len(Cause)


def test_only_exceptions_are_explained():
    with pytest.raises(TypeError, match="takes an exception, not str"):
        explain("Connection refused")
