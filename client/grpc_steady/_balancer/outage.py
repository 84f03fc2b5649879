"""How long calls wait when no connection is ready.

- As in grpcio, they wait while an address has yet to fail. After that it is an outage, until one is ready.
- They wait through its first `outage_wait` seconds, and later fail at once.
- A channel that nobody calls does not redial. So the call that wakes it waits for one more dial.
"""

import math

from grpc import ChannelConnectivity as State

from grpc_steady._balancer import dialing
from grpc_steady._balancer.effects import Effects
from grpc_steady._balancer.pool import Pool
from grpc_steady._policy.checks import seconds
from grpc_steady._policy.policy import Policy

_WAIT_FOR_REDIAL = 1.0  # a handshake to anywhere, and still a quick failure


class Outages:
    def __init__(self, policy: Policy, pool: Pool, effects: Effects) -> None:
        self.policy, self._pool, self._effects = policy, pool, effects
        self.since = math.inf
        """When a call first found that nothing works."""
        self._woke_at = -math.inf
        self._silent_since = math.inf

    @property
    def state(self) -> State:
        if self._pool.ready:
            return State.READY
        if not self._pool.active:
            return State.IDLE
        connecting = self.since == math.inf and self._pool.is_connecting()
        return State.CONNECTING if connecting else State.TRANSIENT_FAILURE

    def is_redialing(self, now: float) -> bool:
        return now < self._woke_at + _WAIT_FOR_REDIAL and self._pool.is_connecting(self._woke_at)

    def wait_until(self, now: float, wait_for_ready: bool | None) -> float:
        """How long a call that finds nothing ready waits, its deadline aside."""
        if self._pool.skipped_a_redial:
            self._pool.skipped_a_redial, self._woke_at = False, now
        if self.state is not State.TRANSIENT_FAILURE:
            return math.inf
        if self.is_redialing(now):
            return self._woke_at + _WAIT_FOR_REDIAL
        if self.since == math.inf:
            self.since, self._effects.pending = now, True
        if wait_for_ready is None:
            return self.since + self._wait
        return math.inf if wait_for_ready else now

    def longest_redial(self, now: float) -> float:
        if any(connection.trusted for connection in self._pool.ready):
            self._silent_since = math.inf
            return dialing.REDIAL_WHILE_SERVING
        # Connections that have all gone silent are as good as none.
        self._silent_since = min(self._silent_since, now) if self._pool.ready else math.inf
        since = min(self.since, self._silent_since)
        return (
            dialing.REDIAL_WHILE_CALLS_WAIT if since <= now < since + self._wait else dialing.REDIAL_IN_OUTAGE
        )

    @property
    def _wait(self) -> float:
        return seconds(self.policy.outage_wait or 0)
