"""The clock behind all ages and deadlines."""

import sys
import time
from collections.abc import Callable
from functools import partial

_NEARLY = 0.9

# The boot clock also runs while the machine sleeps, which is when a NAT forgets a connection.
now: Callable[[], float]
if sys.platform == "linux":
    now = partial(time.clock_gettime, time.CLOCK_BOOTTIME)
else:
    now = time.monotonic


def has_run_out(elapsed: float, timeout: float) -> bool:
    """Whether grpcio's timer can be what ended something. It runs on another clock, and rounds."""
    return elapsed > _NEARLY * timeout
