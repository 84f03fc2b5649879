"""The clock behind all ages and deadlines."""

import sys
import time
from collections.abc import Callable
from functools import partial

# The boot clock also runs while the machine sleeps, which is when a NAT forgets a connection.
now: Callable[[], float]
if sys.platform == "linux":
    now = partial(time.clock_gettime, time.CLOCK_BOOTTIME)
else:
    now = time.monotonic
