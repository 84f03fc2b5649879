"""What one change of a Kubernetes Service costs a client, as the Service grows."""

import itertools
import json
from functools import partial
from random import Random

from benchmarks.table import Rig, Row, Table, micros, times
from benchmarks.timing import Batch, interleave
from grpc_steady._balancer.balancer import Balancer
from grpc_steady._channel.endpoints import EndpointFeed
from grpc_steady._policy.options import settle
from grpc_steady._resolver.destination import Destination
from grpc_steady._resolver.resolver import Resolver
from grpc_steady._resolver.schemes.kubernetes.slices import Service, Slices

_PER_SLICE = 100  # Kubernetes' default


class _Told(Destination):
    """Its resolver has no source of its own."""

    def __init__(self) -> None:
        super().__init__("orders:1", None, settle(None, None))
        self.source = Resolver()

    def resolver(self) -> Resolver:
        return self.source


def _slice_text(number: int, first_is_ready: bool) -> str:
    pods = [
        {
            "addresses": [f"10.{number // 256}.{number % 256}.{pod}"],
            "conditions": {"ready": pod > 0 or first_is_ready, "serving": True, "terminating": False},
            "nodeName": f"node-{pod}",
            "targetRef": {
                "kind": "Pod",
                "namespace": "shop",
                "name": f"orders-{number}-{pod}",
                "uid": "0" * 36,
            },
            "zone": "eu-1a",
        }
        for pod in range(_PER_SLICE)
    ]
    ports = [{"name": "grpc", "port": 50051, "protocol": "TCP"}]
    return json.dumps(
        {"metadata": {"name": str(number)}, "addressType": "IPv4", "endpoints": pods, "ports": ports}
    )


def _changes(endpoints: int) -> Batch:
    destination, slices = _Told(), Slices(Service("orders", "shop", "grpc"), "IPv4")
    balancer = Balancer(destination.name, settle(None, None), Random(0))
    feed = EndpointFeed(destination, balancer, lambda: None)
    balancer.use(0)
    feed.follow(10)
    for number in range(endpoints // _PER_SLICE):
        slices.put(json.loads(_slice_text(number, first_is_ready=True)))
    events = itertools.cycle([_slice_text(0, first_is_ready=False), _slice_text(0, first_is_ready=True)])

    def change(count: int) -> None:
        for event in itertools.islice(events, count):
            slices.put(json.loads(event))
            destination.source.publish(slices.resolution())
            feed.take_in()
            balancer.pool.advance(0, longest_redial=1)
            balancer.effects.take()

    return change


def _growth(endpoints: int, rig: Rig) -> Row:
    small, large = interleave([_changes(_PER_SLICE), _changes(endpoints)], rig.seconds)
    return {
        "One slice": micros(small.cpu.median),
        "All slices": micros(large.cpu.median),
        "Grows": times(large.cpu.over(small.cpu).median),
    }


TABLE = Table(
    title="CPU for one change of a Kubernetes Service",
    method=(
        f"One pod of a slice of {_PER_SLICE} changes. It is timed from the event's JSON to the pool's "
        "choice of connections, in a Service of that slice alone and in one of so many endpoints."
    ),
    cases={f"slices/{size}": partial(_growth, size) for size in (5_000, 50_000)},
)
