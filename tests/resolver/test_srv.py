"""`srv:///` against the test kit's DNS server. checks/test_registries.py has the same against dnsmasq."""

import pytest

from grpc_steady import Endpoint
from grpc_steady._resolver.schemes import srv
from grpc_steady._resolver.target import parse_target
from tests.harness.helpers import reach
from tests.resolver.listening import Listener, listed

NAME = "_grpc._tcp.orders.test"


@pytest.fixture
def dns(kit):
    dns = kit.dns()
    dns.set("a.test", "127.0.0.1")
    dns.set("b.test", ["127.0.0.2", "127.0.0.3"])
    return dns


def target(dns):
    return f"srv://{dns.address}/{NAME}"


@pytest.mark.parametrize(
    ("records", "endpoints"),
    [
        (["0 3 1 a.test", "0 1 2 a.test"], [("1:1", 300, 0), ("1:2", 100, 0)]),
        (["20 0 1 a.test", "10 0 2 a.test"], [("1:1", 100, 40), ("1:2", 100, 20)]),
        pytest.param(["0 0 1 a.test", "0 1 2 a.test"], [("1:1", 1, 0), ("1:2", 100, 0)], id="weight 0"),
        pytest.param(["0 1 1 b.test"], [("2:1", 50, 0), ("3:1", 50, 0)], id="a host's servers share"),
        pytest.param(["1 1 1 a.test", "0 1 1 A.test"], [("1:1", 100, 0)], id="listed twice"),
    ],
)
def test_ports_weights_and_priorities(dns, records, endpoints):
    dns.set_srv(NAME, records)
    with Listener(target(dns)) as listener:
        found = listener.until(listed).endpoints
    assert set(found) == {Endpoint(f"127.0.0.{end}", weight, priority) for end, weight, priority in endpoints}


def test_a_host_that_fails_keeps_its_addresses_and_one_that_is_gone_loses_them(dns):
    dns.set_srv(NAME, ["0 1 1 a.test", "0 1 1 b.test"])
    with Listener(target(dns), refresh=0.05) as listener:
        everything = listed(listener.until(listed))
        dns.misbehave(servfail=True, type="A")
        assert listed(listener.until_error("SERVFAIL")) == everything
        dns.behave()
        dns.remove("b.test")
        assert listed(listener.until_error("does not exist: b.test")) == {"127.0.0.1:1"}


@pytest.mark.parametrize(
    ("records", "phrase"),
    [
        (["0 0 0 ."], "no such service"),
        (["0 0 1 c.test"], "c.test"),
        ([f"0 0 1 {number}.test" for number in range(srv.MAX_HOSTS_TO_ASK + 1)], "more than 512 hosts"),
    ],
)
def test_an_answer_without_a_server_keeps_the_last_good_one(dns, records, phrase):
    dns.set_srv(NAME, ["0 0 1 a.test"])
    with Listener(target(dns), refresh=0.05) as listener:
        listener.until(listed)
        dns.set_srv(NAME, records)
        assert listed(listener.until_error(phrase)) == {"127.0.0.1:1"}


def test_a_channel_follows_the_records(connect, dns, servers):
    old, new = servers(2)
    dns.set_srv(NAME, [f"0 0 {old.port} a.test"])
    client = connect(target(dns), dns_refresh=0.05)
    assert client.post().server == old.name
    dns.set_srv(NAME, [f"0 0 {new.port} a.test"])
    reach(client, new)


@pytest.mark.parametrize("rest", ["///", f"//{NAME}", f"///{NAME}:1", f"//consul/{NAME}"])
def test_a_wrong_target_is_refused(rest):
    with pytest.raises(ValueError, match=r"_service\._tcp\.name|must be an IP address"):
        parse_target(f"srv:{rest}")
