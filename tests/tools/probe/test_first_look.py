"""What a probe says without watching: of a gRPC server, and of anything else."""

import datetime
import json
import socket
import threading
import tracemalloc

import dns.asyncresolver
import dns.rcode
import pytest
import trustme

import grpc_steady_tools.cli.probe  # noqa: F401 (loaded here, so that it is not counted as memory in use)
from grpc_steady._explain import Cause, Explanation
from tests.tools.cli.running import is_safe_for_a_terminal, run
from tests.tools.probe import peers

HOSTILE = "a\x1b[2J\x07\r\x9b\u202eb"
PING = b"\x00\x00\x08\x06\x00\x00\x00\x00\x00" + bytes(8)


def probe(target, *flags):
    return run("probe", target, "--json", *flags)


@pytest.fixture
def trust(tmp_path):
    peers.CA.cert_pem.write_to_path(tmp_path / "ca.pem")
    return "--cacert", tmp_path / "ca.pem"


def test_a_healthy_server():
    with peers.grpcio_server({"grpc.max_concurrent_streams": 7}, add=peers.standard_services()) as target:
        result = probe(target, "--plaintext")
        text = run("probe", "-plaintext", target).out
    found = result.json
    assert (result.code, found["status"], found["addresses"]) == (0, "healthy", [target])
    assert (found["max_concurrent_streams"], found["max_connection_age"], found["watched"]) == (7, None, None)
    [backend] = found["backends"]
    assert (backend["health"], backend["reflection"]) == ("SERVING", "v1alpha")
    assert backend["services"] == ["grpc.health.v1.Health"]
    assert backend["connect_time"] > 0 < backend["handshake_time"]
    assert backend["pings"] is None
    assert "7 per connection" in text
    assert "not looked for" in text


def test_a_bare_server_is_healthy_unless_its_health_is_asked_for_by_name():
    with peers.grpcio_server() as target:
        result = probe(target, "--plaintext")
        assert probe(target, "--plaintext", "--health-service", "shop.Orders").code == 4
    assert (result.code, result.json["max_concurrent_streams"]) == (0, None)
    assert "no reflection" in result.json["backends"][0]["reflection_error"]


def test_exit_codes_tell_unhealthy_from_unreachable():
    with peers.grpcio_server(add=peers.standard_services("NOT_SERVING")) as sick:
        assert probe(sick, "--plaintext").code == 4
    with peers.closed_port() as closed, peers.grpcio_server() as well:
        assert probe(closed, "--plaintext").code == 3
        assert probe(f"ipv4:{closed},{well}", "--plaintext").code == 4


def test_backends_that_srv_records_list(kit, server):
    names = kit.dns()
    names.set("one.test", server.host)
    names.set_srv("_grpc._tcp.orders.test", [f"0 0 {server.port} one.test"])
    found = probe(f"srv://{names.address}/_grpc._tcp.orders.test", "--plaintext").json
    assert (found["status"], found["addresses"]) == ("healthy", [server.address])
    missing = probe(f"srv://{names.address}/_grpc._tcp.nothing.test", "--plaintext")
    assert (missing.code, "nothing.test" in missing.json["problem"]["details"]) == (3, True)


def test_a_unix_socket(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the full path may be too long for a socket
    with peers.grpcio_server(address="unix:grpc.sock") as target:
        assert probe(target, "--plaintext").code == 0
    assert probe("unix:gone.sock", "--plaintext").json["problem"]["cause"] == "REFUSED"


def test_localhost_needs_only_one_family(monkeypatch):
    with peers.grpcio_server() as target:
        port = int(target.partition(":")[2])
        records = [(0, 0, 0, "", ("::1", port, 0, 0)), (0, 0, 0, "", ("127.0.0.1", port))]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: records)
        found = probe(f"localhost:{port}", "--plaintext").json
    assert [backend["status"] for backend in found["backends"]] == ["unreachable", "healthy"]
    assert (found["status"], found["problem"]) == ("healthy", None)


def test_addresses_and_ttl_from_a_given_name_server():
    with peers.grpcio_server() as target, peers.name_server(address="127.0.0.1", ttl=3) as name_server:
        found = probe(f"dns://{name_server}/orders.test:{target.partition(':')[2]}", "--plaintext").json
    assert (found["addresses"], found["dns_ttl"], found["advice"]["policy"]) == (
        [target],
        3,
        {"dns_refresh": 3},
    )


@pytest.mark.parametrize(("in_dns", "ttl"), [("127.0.0.1", 42), ("127.0.0.9", None)])
def test_the_ttl_of_a_system_look_up_counts_only_if_dns_agrees(monkeypatch, in_dns, ttl):
    with peers.grpcio_server() as target, peers.name_server(address=in_dns, ttl=42) as name_server:
        port = int(target.partition(":")[2])
        resolver = dns.asyncresolver.Resolver(configure=False)
        resolver.port, resolver.nameservers = int(name_server.partition(":")[2]), ["127.0.0.1"]
        monkeypatch.setattr(dns.asyncresolver, "default_resolver", resolver)
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", ("127.0.0.1", port))])
        assert probe(f"orders.test:{port}", "--plaintext").json["dns_ttl"] == ttl


@pytest.mark.parametrize(
    ("rcode", "cause"),
    [
        (dns.rcode.NXDOMAIN, "HOST_NOT_FOUND"),
        (dns.rcode.NOERROR, "HOST_NOT_FOUND"),
        (dns.rcode.SERVFAIL, "DNS_FAILED"),
    ],
)
def test_a_name_with_no_address(rcode, cause):
    with peers.name_server(rcode) as name_server:
        result = probe(f"dns://{name_server}/orders.test:1")
    assert (result.code, result.json["problem"]["cause"]) == (3, cause)


def test_a_look_up_that_hangs(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait() and [])
    try:
        assert probe("orders.test:1", "--timeout", "20ms").json["problem"]["cause"] == "DNS_FAILED"
    finally:
        released.set()


def test_a_certificate_is_shown_and_verified(trust):
    expires = datetime.datetime(2200, 1, 1)
    with peers.grpcio_server(
        credentials=peers.server_credentials("orders.test", not_after=expires)
    ) as target:
        named = probe(target, *trust, "--authority", "orders.test")
        misnamed = probe(target, *trust)
        untrusted = probe(target, "--authority", "orders.test")
    assert (named.code, misnamed.code, untrusted.code) == (0, 3, 3)
    assert [result.json["problem"]["cause"] for result in (misnamed, untrusted)] == ["TLS_NAME", "TLS_TRUST"]
    for result in (named, misnamed, untrusted):
        certificate = result.json["backends"][0]["certificate"]
        assert (certificate["names"], certificate["expires"]) == (
            ["orders.test"],
            "2200-01-01T00:00:00+00:00",
        )


def test_headers_never_reach_a_server_that_is_not_trusted(trust):
    received = []

    def record(connection):
        connection.sendall(peers.EMPTY_SETTINGS + PING.replace(b"\x06\x00", b"\x06\x01"))
        while data := connection.recv(65536):
            received.append(data)

    with peers.tcp_server(peers.behind_tls(record)) as target:
        found = probe(target, "-H", "authorization: secret", "--watch", "1s", "--pings", "1s").json
    assert found["problem"]["cause"] == "TLS_TRUST"
    assert received
    assert b"\x01\x04\x00\x00\x00\x01" not in b"".join(received)  # a HEADERS frame on the first stream


def test_mutual_tls(trust, tmp_path):
    pair = tmp_path / "client.pem"
    peers.CA.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(pair)
    for server in (
        peers.tcp_server(peers.behind_tls(peers.stay_silent, mutual=True)),
        peers.grpcio_server(credentials=peers.server_credentials(mutual=True)),
    ):
        with server as target:
            assert probe(target, *trust).json["problem"]["cause"] == "TLS_CLIENT_CERTIFICATE"
    with peers.grpcio_server(credentials=peers.server_credentials(mutual=True)) as target:
        assert probe(target, *trust, "--cert", pair, "--key", pair).code == 0


def tls_server():
    return peers.grpcio_server(credentials=peers.server_credentials())


def raw(behave):
    return lambda: peers.tcp_server(behave)


@pytest.mark.parametrize(
    ("server", "flags", "cause"),
    [
        (peers.closed_port, "--plaintext", "REFUSED"),
        (peers.http1_server, "--plaintext", "HTTP1"),
        (raw(peers.behind_tls(peers.stay_silent, alpn=["http/1.1"])), "", "HTTP1"),
        (tls_server, "--plaintext", "PLAINTEXT_AGAINST_TLS"),
        (peers.grpcio_server, "", "TLS_AGAINST_PLAINTEXT"),
        (raw(peers.stay_silent), "--plaintext --timeout 50ms", "CONNECT_TIMED_OUT"),
        (raw(peers.stay_silent), "--timeout 50ms", "CONNECT_TIMED_OUT"),
        (raw(lambda connection: None), "--plaintext", "RESET"),
        (raw(peers.web_server(404)), "--plaintext", "NOT_GRPC"),
        (raw(peers.send_endlessly(HOSTILE.encode())), "--plaintext", "NOT_GRPC"),
        (
            raw(peers.send_endlessly(b"\xff", b"\xff\xff\xfc\x04\x00\x00\x00\x00\x00")),
            "--plaintext",
            "NOT_GRPC",
        ),
        (raw(peers.send_endlessly(b"\xff", peers.EMPTY_SETTINGS)), "--plaintext", "NOT_GRPC"),
        (
            raw(peers.send_endlessly(PING, peers.EMPTY_SETTINGS)),
            "--plaintext --timeout 0.5s",
            "PING_TIMED_OUT",
        ),
    ],
)
def test_what_is_not_a_grpc_server_is_named_in_bounded_memory(server, flags, cause):
    with server() as target:
        tracemalloc.start()
        try:
            result = run("probe", target, *flags.split())
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert result.code == 3
    assert f"{Cause[cause].value}: " in result.out
    assert Explanation(Cause[cause]).cure in result.out
    assert is_safe_for_a_terminal(result.out)
    assert peak < 4_000_000


@pytest.mark.parametrize("output", [(), ("--json",)])
def test_control_characters_never_reach_the_terminal(tmp_path, output):
    issuer = trustme.CA(organization_name=HOSTILE)
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    credentials = peers.server_credentials(issuer=issuer)
    with peers.grpcio_server(None, credentials, peers.standard_services(listed=[HOSTILE])) as target:
        result = run("probe", target, "--cacert", tmp_path / "ca.pem", *output)
    assert result.out.count("x1b[2J") >= 2
    assert is_safe_for_a_terminal(result.out + result.err)


def test_a_service_config_is_checked_against_the_server(tmp_path):
    health = "grpc.health.v1.Health"
    names = [{}, {"service": health}, {"service": health, "method": "Check"}]
    wrong = [{"service": health, "method": "check"}, {"service": "shop.Orders"}]
    good, bad = tmp_path / "good.json", tmp_path / "bad.json"
    good.write_text(json.dumps({"methodConfig": [{"name": names}]}))
    bad.write_text(json.dumps({"methodConfig": [{"name": names + wrong, "timeout": "1s"}]}))
    with peers.grpcio_server(add=peers.standard_services()) as target:
        fits, misfit = (probe(target, "--plaintext", "--service-config", path) for path in (good, bad))
    assert (fits.code, fits.json["missing_methods"]) == (0, [])
    assert (misfit.code, misfit.json["missing_methods"]) == (5, [f"{health}/check", "shop.Orders"])
    with peers.grpcio_server() as target:
        unchecked = run("probe", target, "--plaintext", "--service-config", good)
    assert unchecked.code == 5
    assert "not checked: the server has no reflection" in unchecked.out
