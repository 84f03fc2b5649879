"""What a resolver knows about one backend."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One backend. Its `addresses` are tried in order, and the first that connects is kept (gRFC A61)."""

    addresses: tuple[str, ...]
    weight: int = 1
    """Its share of calls, relative to the others of its priority."""
    priority: int = 0
    """A higher number is used only while no endpoint with a lower one works."""
    zone: str | None = None
    draining: bool = False
    """It is leaving. Its connections stay open, and take new calls only while no other is ready."""
