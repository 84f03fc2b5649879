"""What can be tested without multicast. checks/test_multicast.py has the rest."""

import pytest

from grpc_steady._resolver.target import parse_target
from grpc_steady.server import Announcement


def test_the_name_is_the_one_for_tls():
    assert parse_target("MDNS:///Orders").server_name == "Orders"


@pytest.mark.parametrize(
    "name", ["orders:1", "orders.local", "_orders._tcp", "a--b", "-a", "123", "a" * 63, "é"]
)
def test_both_ends_refuse_a_wrong_name(name):
    with pytest.raises(ValueError, match="not a service's name"):
        parse_target(f"mdns:///{name}")
    with pytest.raises(ValueError, match="not a service's name"):
        Announcement(name, "0.0.0.0:1")


@pytest.mark.parametrize("address", ["0.0.0.0", "0.0.0.0:0", "[::1]:1", "example.test:1", "unix:/run/a.sock"])
def test_an_address_that_cannot_be_announced_is_refused(address):
    with pytest.raises(ValueError, match="can be announced"):
        Announcement("orders", address)
