"""The figures of docs/kubernetes.md, checked with the channel's own code on a fake clock."""

import math
import re
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from grpc import ChannelConnectivity

from grpc_steady import Endpoint, Policy
from grpc_steady._balancer.balancer import Balancer
from grpc_steady._balancer.effects import Order
from grpc_steady._balancer.ranking import Ranking
from grpc_steady._policy.options import settle
from grpc_steady._resolver.refresh import RefreshSchedule

PAGE = (Path(__file__).parents[2] / "docs/kubernetes.md").read_text(encoding="utf-8")
POLICY = Policy()
CLIENTS = 1000
BACKENDS = [Endpoint(f"10.0.{n // 250}.{n % 250}:50051") for n in range(1000)]


def documented(measure):
    [figure] = re.findall(rf"^\| {measure} \|.*\| ([\d,]+) \|$", PAGE, re.MULTILINE)
    return int(figure.replace(",", ""))


def chosen(client, backends=BACKENDS):
    ranking = Ranking(POLICY, Random(client).getrandbits(60))
    ranking.update(backends)
    return ranking.ranked[: POLICY.max_addresses]


def look_ups_a_second(seconds, *, trouble):
    warm_up, count = 30, 0
    for client in range(CLIENTS):
        random = Random(client)
        schedule, now = RefreshSchedule(random), random.uniform(0, POLICY.dns_refresh)
        while now < warm_up + seconds:
            schedule.start(now, POLICY.dns_refresh)
            count += now >= warm_up
            now = schedule.due(POLICY.dns_refresh, math.inf if trouble else -math.inf)
    return count / seconds


def test_look_ups():
    calm = look_ups_a_second(300, trouble=False)
    assert calm == pytest.approx(documented("Look-ups a second"), rel=0.02)
    in_outage = look_ups_a_second(30, trouble=True)
    assert in_outage == pytest.approx(documented("Look-ups a second, while no backend answers"), rel=0.02)


def test_connections():
    load = Counter(address for client in range(CLIENTS) for address in chosen(client))
    assert load.total() == documented("Connections")
    assert load.total() / len(load) == documented("Connections to the average backend")
    assert max(load.values()) == pytest.approx(documented("Connections to the busiest backend"), rel=0.15)


def test_few_clients_leave_backends_unused():
    used = {address for client in range(20) for address in chosen(client)}
    expected = (1 - POLICY.max_addresses / len(BACKENDS)) ** 20
    assert 1 - len(used) / len(BACKENDS) == pytest.approx(expected, abs=0.04)


def test_replacing_a_backend():
    """Each client sees a replacement of its own, so that the count is an average over backends."""
    moved = []
    for client in range(CLIENTS):
        before = chosen(client)
        after = chosen(
            client, [*BACKENDS[:client], Endpoint(f"10.1.0.1:{client + 1}"), *BACKENDS[client + 1 :]]
        )
        moved.append(len(set(after) - set(before)))
    assert max(moved) == 1
    assert sum(moved) == pytest.approx(documented("Connections moved when one backend is replaced"), rel=0.3)


def test_handshakes():
    """A few clients stand for all, since none knows of the others."""
    sample, seconds, dials = 3, 10 * round(POLICY.connection_lifetime), 0
    for client in range(sample):
        balancer = Balancer("slow:50051", settle(POLICY, None), Random(client))
        pool = balancer.pool
        balancer.use(0)
        pool.resolved = True
        pool.set_endpoints(BACKENDS)
        for now in range(0, seconds, 3):
            pool.used_at = now
            for connection in pool.connections():
                connection.used_at = now
            balancer.advance(now, watched=False)
            for order, connection in balancer.effects.take()[0]:
                if order is Order.DIAL:
                    dials += 1
                    pool.observe(connection, ChannelConnectivity.READY, now)
        assert len(pool.connections()) * CLIENTS == documented("Connections")
    assert dials / seconds * CLIENTS / sample == pytest.approx(documented("Handshakes a second"), rel=0.07)
