import socket
import time

import dns.flags
import dns.message
import dns.query
import dns.rcode
import pytest


def ask(server, name="a.test", kind="A", send=dns.query.udp, timeout=5):
    return send(dns.message.make_query(name, kind), server.host, port=server.port, timeout=timeout)


def hosts(reply):
    return [record.address for records in reply.answer for record in records]


@pytest.fixture
def names(slow_dns):
    slow_dns.set("a.test", ["127.0.0.3", "127.0.0.2", "::1"], ttl=7)
    return slow_dns


@pytest.mark.parametrize("send", [dns.query.udp, dns.query.tcp])
def test_it_answers_by_family_with_the_ttl(names, send):
    reply = ask(names, "A.Test.", send=send)
    assert (hosts(reply), reply.answer[0].ttl) == (["127.0.0.3", "127.0.0.2"], 7)
    assert hosts(ask(names, kind="AAAA", send=send)) == ["::1"]
    assert [query[1:] for query in names.queries] == [
        ("a.test", kind, send.__name__) for kind in ("A", "AAAA")
    ]
    assert (names.count("a.test"), names.count("b.test")) == (1, 0)


def test_a_name_can_be_empty_missing_or_failing(names):
    names.misbehave(servfail=True)
    assert ask(names).rcode() == dns.rcode.SERVFAIL
    names.behave()
    names.set("a.test", [])
    assert (ask(names).rcode(), hosts(ask(names))) == (dns.rcode.NOERROR, [])
    names.remove("a.test")
    assert ask(names).rcode() == dns.rcode.NXDOMAIN


def test_it_drops_as_many_queries_as_asked(names):
    names.misbehave(drop=True, times=1)
    with pytest.raises(dns.exception.Timeout):
        ask(names, timeout=0.05)
    assert hosts(ask(names))


def test_it_doubles_and_delays_replies_and_ignores_junk(names):
    names.misbehave(double=True, delay=0.05)
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(5)
        client.connect((names.host, names.port))
        start = time.monotonic()
        client.send(b"junk")
        client.send(dns.message.make_query("a.test", "A").to_wire())
        assert client.recv(512) == client.recv(512)
        assert time.monotonic() - start >= 0.05


@pytest.mark.parametrize("count", [1, 300])
def test_a_reply_truncated_on_request_or_for_its_size_is_whole_over_tcp(slow_dns, count):
    slow_dns.set("a.test", [f"127.0.{n // 200}.{n % 200}" for n in range(count)])
    slow_dns.misbehave(truncate=count == 1)
    assert ask(slow_dns).flags & dns.flags.TC
    assert len(hosts(ask(slow_dns, send=dns.query.tcp))) == count


def test_a_host_that_is_no_ip_address_is_refused(slow_dns):
    with pytest.raises(ValueError, match=r"127\.0\.0\.1:80"):
        slow_dns.set("a.test", "127.0.0.1:80")


def test_it_can_misbehave_for_one_type_only(names):
    names.misbehave(servfail=True, type="aaaa", times=1)
    codes = [ask(names, kind=kind).rcode() for kind in ("A", "AAAA", "AAAA")]
    assert codes == [dns.rcode.NOERROR, dns.rcode.SERVFAIL, dns.rcode.NOERROR]


def test_it_can_give_a_few_addresses_at_a_time(slow_dns):
    slow_dns.set("a.test", ["127.0.0.1", "127.0.0.2", "127.0.0.3"], per_answer=2)
    assert [[host[-1] for host in hosts(ask(slow_dns))] for _ in range(2)] == [["1", "2"], ["3", "1"]]


def test_it_serves_srv_records(slow_dns):
    slow_dns.set_srv("_grpc._tcp.a.test", ["1 2 3 b.test"])
    assert list(map(str, ask(slow_dns, "_grpc._tcp.a.test", "SRV").answer[0])) == ["1 2 3 b.test."]
    with pytest.raises(ValueError, match="PRIORITY WEIGHT PORT HOST"):
        slow_dns.set_srv("_grpc._tcp.a.test", ["b.test:3"])
