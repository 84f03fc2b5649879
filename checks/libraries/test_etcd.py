"""On a real etcd of three members, a watch and a lease outlive a move and a freeze."""

import base64
import json
import os
import platform
import shutil
import signal
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from grpc_slow.testing import wait_for

pytestmark = pytest.mark.timeout(180)

HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]


def post(host, path, **fields):
    """Through etcd's JSON gateway, so that the check's own traffic does not depend on what it checks."""
    body = json.dumps({key: base64.b64encode(value.encode()).decode() for key, value in fields.items()})
    with build_opener(ProxyHandler({})).open(f"http://{host}:2379/v3/{path}", body.encode(), 5) as reply:
        return json.load(reply)


def statuses():
    with suppress(OSError):
        found = {host: post(host, "maintenance/status") for host in HOSTS}
        return all("leader" in status for status in found.values()) and found
    return None


@pytest.fixture
def members(start, tmp_path):
    assert shutil.which("etcd"), "install Debian's etcd-server"
    # etcd 3.4 runs on Arm only if it is told to.
    environment = os.environ | ({"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else {})
    return {
        host: start(
            "etcd",
            f"--name={host}",
            f"--data-dir={tmp_path / host}",
            f"--initial-cluster={','.join(f'{each}=http://{each}:2380' for each in HOSTS)}",
            *(f"--{kind}-client-urls=http://{host}:2379" for kind in ("listen", "advertise")),
            *(f"--{kind}-peer-urls=http://{host}:2380" for kind in ("listen", "initial-advertise")),
            env=environment,
            stderr=subprocess.DEVNULL,
        )
        for host in HOSTS
    }


def test_a_watch_misses_nothing_and_a_lease_holds(members, point, program):
    status = wait_for(statuses, 60)
    ids = {host: int(each["header"]["member_id"]) for host, each in status.items()}
    first, second, leader = sorted(HOSTS, key=lambda host: ids[host] == int(status[host]["leader"]))
    point("etcd", first)
    ask = program("etcd_program.py")

    def seen():
        return json.loads(ask())

    def put_and_see(value):
        post(leader, "kv/put", key="counter", value=str(value))
        wait_for(lambda: value in seen()["values"], 30)

    wait_for(lambda: seen()["refreshes"] > 2, 30)
    put_and_see(1)

    # The watch stays on the first member, which is no longer listed.
    point("etcd", second)
    wait_for(lambda: seen()["member"] == ids[second], 30)
    put_and_see(2)
    assert seen()["broken watches"] == 0

    point("etcd", *HOSTS)
    wait_for(lambda: {seen()["member"] for _ in range(20)} == set(ids.values()), 30)
    members[first].send_signal(signal.SIGSTOP)
    put_and_see(3)
    # More than the lease's lifetime, which the program checks at each refresh.
    before = seen()["refreshes"]
    wait_for(lambda: seen()["refreshes"] > before + 30, 60)
    put_and_see(4)
    assert (seen()["values"], seen()["broken watches"]) == ([1, 2, 3, 4], 1)
