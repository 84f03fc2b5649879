"""When a name is looked up.

- While a channel is in use: every `dns_refresh`, less up to a fifth, so that clients spread out.
- A shorter TTL shortens that, to no less than a second.
- After trouble: sooner. Five such early look-ups may follow each other closely, then one a second.
"""

import math
from random import Random

EARLY_BURST = 5  # enough to catch a record that changes just after its server stops
EARLY_INTERVAL = 1.0  # a fleet in an outage must not flood its DNS server
_FIRST_EARLY_GAP = 0.02  # connections that are lost together cost one look-up
_SHORTEST_TTL = 1.0  # a TTL of 0 is common, and must not mean a busy loop
_JITTER = 0.2  # clients that start together drift apart within a few look-ups


class RefreshSchedule:
    def __init__(self, random: Random) -> None:
        self.ttl: float | None = None
        self._random = random
        self._started = -math.inf
        self._shortening = 1.0
        self._early_debt = 0.0  # early look-ups, of which time pays back one each EARLY_INTERVAL

    def due(self, refresh: float, trouble_at: float = -math.inf) -> float:
        """When the next look-up starts. Trouble from before the last one has had its answer."""
        if self._started == -math.inf:
            return -math.inf
        period = refresh * self._shortening
        if self.ttl is not None:
            period = min(period, max(self.ttl * self._shortening, _SHORTEST_TTL))
        if trouble_at > self._started:
            over_burst = (self._early_debt + 1 - EARLY_BURST) * EARLY_INTERVAL
            # The gaps grow, so that a burst also catches a record that changes a moment after the fault.
            period = min(period, max(_FIRST_EARLY_GAP * 2 ** max(self._early_debt - 1, 0), over_burst))
        return self._started + period

    def start(self, now: float, refresh: float) -> None:
        early = now < self.due(refresh)
        self._early_debt = max(self._early_debt - (now - self._started) / EARLY_INTERVAL, 0) + early
        self._started = now
        self._shortening = 1 - _JITTER * self._random.random()
