"""The labels of the metrics: gRPC's own (gRFC A66), and ours."""

from functools import lru_cache

from grpc_steady._resolver.target import parse_target

SCOPE = "grpc_steady"
METHOD, TARGET, STATUS = "grpc.method", "grpc.target", "grpc.status"
ADDRESS, OUTCOME, REASON = "grpc_steady.address", "grpc_steady.outcome", "grpc_steady.reason"

# A gateway that passes on any path it is given must not make a time series for each.
MAX_METHODS = 500
# Nor must a process that lives through many rollouts, for each pod. An SDK forgets no series.
MAX_ADDRESSES = 1000


class Bounded:
    """The values of one label. Those that come after the first `limit` are all `other`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._seen: set[str] = set()

    def label(self, value: str) -> str:
        if len(self._seen) < self._limit:
            self._seen.add(value)
        return value if value in self._seen else "other"


@lru_cache(maxsize=1024)
def canonical_target(target: str) -> str:
    """The target with its scheme, which is `dns` if it has none."""
    return f"dns:///{target}" if parse_target(target).authority == target else target
