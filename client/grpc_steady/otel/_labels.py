"""The labels that gRPC's own metrics carry (gRFC A66)."""

from functools import lru_cache

from grpc_steady._resolver.target import parse_target

METHOD, TARGET, STATUS = "grpc.method", "grpc.target", "grpc.status"


@lru_cache(maxsize=1024)
def canonical_target(target: str) -> str:
    """The target with its scheme, which is `dns` if it has none."""
    return f"dns:///{target}" if parse_target(target).authority == target else target
