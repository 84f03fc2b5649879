"""A deadline for all the calls in a block."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from grpc_steady._policy import checks
from grpc_steady._policy.checks import Duration
from grpc_steady._support.clock import now

current_deadline: ContextVar[float | None] = ContextVar("grpc_steady.deadline", default=None)


@contextmanager
def deadline(seconds: Duration | None) -> Iterator[None]:
    """End every call that starts in this block, or in a task made in it, within `seconds` from now.

    An enclosing deadline that is sooner still holds. None adds no bound.
    """
    ends = current_deadline.get()
    if seconds is not None:
        own = now() + checks.duration("deadline", seconds, least=-math.inf)
        ends = own if ends is None else min(own, ends)
    token = current_deadline.set(ends)
    try:
        yield
    finally:
        current_deadline.reset(token)
