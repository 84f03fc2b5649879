"""Which of the connections that may take calls gets the next attempt."""

from collections.abc import Callable
from random import Random

from grpc_steady._balancer.pickers.affinity import Affinity
from grpc_steady._balancer.pickers.fastest import Fastest
from grpc_steady._balancer.pickers.picker import Picker
from grpc_steady._balancer.pickers.round_robin import RoundRobin
from grpc_steady._balancer.pickers.zone import Zone
from grpc_steady._balancer.pool import Pool
from grpc_steady._balancer.ranking import has_affinity
from grpc_steady._policy.policy import Policy

PICKERS: dict[str, Callable[[Random], Picker]] = {
    "fastest": Fastest,
    "round_robin": RoundRobin,
    "first": RoundRobin,  # over the connections of the one endpoint that the pool makes of all addresses
}


def picker_for(policy: Policy, pool: Pool, random: Random) -> Picker:
    make = PICKERS[policy.balance]
    picker = make(random) if policy.zone is None else Zone(policy.zone, make(random), make(random), random)
    return Affinity(pool, picker) if has_affinity(policy) else picker
