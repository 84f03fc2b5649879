"""A slow or missing reply for one family delays nothing, and a slow one for both fails nothing."""

import gc
import socket
import threading
import weakref

import pytest

from grpc_slow.testing import wait_for
from grpc_steady._resolver import polling, queries
from grpc_steady._resolver.host import Host
from grpc_steady._resolver.resolver import LookupFailed
from tests.harness.helpers import fails


@pytest.fixture
def dns(kit):
    dns = kit.dns()
    dns.set("both.test", ["::1", "127.0.0.1"], ttl=600)
    return dns


def host_at(dns, name="both.test"):
    return Host(name, 1, (dns.host, dns.port))


@pytest.fixture
def system(monkeypatch):
    """Like the system's resolver while AAAA replies are late: both families come once this event is set."""
    real, replied = socket.getaddrinfo, threading.Event()

    def getaddrinfo(host, port, family=0, *more, **named):
        if host != "both.test":
            return real(host, port, family, *more, **named)
        replied.families.append(family)
        if family == socket.AF_UNSPEC:
            replied.wait(30)
        found = ["::1", "127.0.0.1"] if family == socket.AF_UNSPEC else ["127.0.0.1"]
        return [real(address, port, 0, *more)[0] for address in found]

    replied.families = []
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield replied
    replied.set()


def test_a_call_does_not_wait_for_the_systems_aaaa_query(system, connect, server):
    assert connect(f"both.test:{server.port}").post(timeout=5).server == server.name


def test_only_one_query_hangs_and_its_late_answer_joins_a_later_one(system):
    host = Host("both.test", 1)
    assert [host.addresses().addresses for _ in range(3)] == [("127.0.0.1:1",)] * 3
    assert system.families.count(socket.AF_UNSPEC) == 1
    threads = [thread for thread in threading.enumerate() if thread.name == "grpc-steady-dns"]
    system.set()
    wait_for(lambda: not any(thread.is_alive() for thread in threads))
    system.clear()
    assert host.addresses().addresses == ("127.0.0.1:1", "[::1]:1")


@pytest.mark.parametrize(("dropped", "left"), [("AAAA", "127.0.0.1:1"), ("A", "[::1]:1")])
def test_one_family_is_enough(dns, dropped, left):
    dns.misbehave(drop=True, type=dropped)
    assert host_at(dns).addresses().addresses == (left,)
    assert dns.count(type=dropped) <= 3


def test_a_missing_name_does_not_wait_for_the_other_family(dns):
    dns.misbehave(drop=True, type="AAAA")
    with pytest.raises(LookupFailed, match="does not exist"):
        host_at(dns, "missing.test.").addresses()
    assert dns.count(type="AAAA") <= 3


def test_a_name_with_only_a_slow_aaaa_record_is_waited_for(dns):
    dns.set("both.test", "::1")
    dns.misbehave(delay=0.3, type="AAAA")
    assert host_at(dns).addresses().addresses == ("[::1]:1",)


def test_a_reply_counts_although_its_query_was_sent_again(dns):
    dns.set("both.test", "127.0.0.1")
    dns.misbehave(delay=0.6, type="A", times=1)
    threading.Thread(target=lambda: (wait_for(dns.count), dns.misbehave(drop=True, type="A"))).start()
    assert host_at(dns).addresses().addresses == ("127.0.0.1:1",)


def test_the_hosts_file_overrules_a_named_server_as_in_grpcio(dns, tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "HOSTS_FILE", tmp_path / "hosts")
    queries.HOSTS_FILE.write_bytes(b"\xef\xbb\xbf127.0.0.9 db.localhost Both.Test # a.test\r\n\r\n")
    assert host_at(dns).addresses().addresses == ("127.0.0.9:1",)
    assert host_at(dns, "db.localhost").addresses().addresses == ("[::1]:1", "127.0.0.9:1")
    assert host_at(dns, "other.localhost.").addresses().addresses == ("[::1]:1", "127.0.0.1:1")
    assert not dns.queries


def test_a_slow_first_answer_fails_no_call(connect, server, monkeypatch):
    monkeypatch.setattr(polling, "HUNG_AFTER", 0.02)
    released, asked = threading.Event(), []

    def resolver():
        asked.append(None)
        released.wait(20)
        return [server.address]

    call = connect("orders", resolver=resolver, dns_refresh=0.02).start("Post", wait_for_ready=False)
    wait_for(lambda: len(asked) == 4)
    released.set()
    assert call.result().server == server.name


def test_a_first_answer_that_never_comes_fails_calls_in_the_end(connect, monkeypatch):
    monkeypatch.setattr(polling, "HUNG_AFTER", 0.01)
    monkeypatch.setattr(polling, "FIRST_ANSWER_WITHIN", 0.1)
    released = threading.Event()
    with fails("UNAVAILABLE", "no answer within"):
        connect("orders", resolver=lambda: released.wait(20)).get(wait_for_ready=False)
    released.set()


@pytest.mark.parametrize("by_system", [False, True])
def test_failures_of_a_name_that_stays_missing_do_not_pile_up(dns, monkeypatch, by_system):
    def missing(*_):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    if by_system:
        monkeypatch.setattr(socket, "getaddrinfo", missing)
    host, failures = Host("gone.test", 1) if by_system else host_at(dns, "gone.test"), weakref.WeakSet()
    for _ in range(30):
        try:
            host.addresses()
        except LookupFailed as failure:
            failures.add(failure)
    gc.collect()
    assert 1 <= len(failures) <= 2
