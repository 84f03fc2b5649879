"""Caps on retries and hedges.

They work from the channel's running totals, so a healthy call only has to count itself.
"""

import math
from typing import Protocol

from grpc_steady._policy.method import Retry
from grpc_steady._policy.policy import Budget, Throttle


class Totals:
    __slots__ = ("calls", "successes")

    def __init__(self) -> None:
        self.calls = self.successes = 0


class Allowance(Protocol):
    def balance(self) -> float:
        """How many extra attempts it would allow now."""

    def note_failure(self) -> None:
        """An attempt failed with a code that is worth repeating."""

    def spend(self) -> bool:
        """Take one extra attempt, if it is allowed."""


class _Unlimited:
    def balance(self) -> float:
        return math.inf

    def note_failure(self) -> None:
        pass

    def spend(self) -> bool:
        return True


class _ShareOfCalls(_Unlimited):
    def __init__(self, budget: Budget, totals: Totals) -> None:
        self._budget, self._totals = budget, totals
        self._tokens, self._counted = float(budget.burst), totals.calls

    def balance(self) -> float:
        earned = (self._totals.calls - self._counted) * self._budget.ratio
        self._tokens, self._counted = min(self._tokens + earned, self._budget.burst), self._totals.calls
        return self._tokens

    def spend(self) -> bool:
        allowed = self.balance() >= 1
        self._tokens -= allowed
        return allowed


class _Throttled:
    """gRFC A6: failures cost a token, successes earn some, and more than half must be left."""

    def __init__(self, throttle: Throttle, totals: Totals) -> None:
        self._throttle, self._totals = throttle, totals
        self._tokens, self._counted = throttle.max_tokens, totals.successes

    def balance(self) -> float:
        earned = (self._totals.successes - self._counted) * self._throttle.token_ratio
        self._tokens = min(self._tokens + earned, self._throttle.max_tokens)
        self._counted = self._totals.successes
        return max(self._tokens - self._throttle.max_tokens / 2, 0)

    def note_failure(self) -> None:
        self.balance()
        self._tokens = max(self._tokens - 1, 0)

    def spend(self) -> bool:
        return self.balance() > 0


class Budgets:
    """A channel's two allowances."""

    def __init__(self, retries: Budget | Throttle | None, hedges: Budget | None, totals: Totals) -> None:
        self.retries, self.hedges = _allowance(retries, totals), _allowance(hedges, totals)

    def spend_on_retry(self, retry: Retry) -> bool:
        return not (retry.budgeted or isinstance(self.retries, _Throttled)) or self.retries.spend()

    def spend_on_hedge(self) -> bool:
        # A6's throttle holds hedges back too.
        throttled = isinstance(self.retries, _Throttled) and not self.retries.spend()
        return not throttled and self.hedges.spend()


def _allowance(setting: Budget | Throttle | None, totals: Totals) -> Allowance:
    if setting is None:
        return _Unlimited()
    return _Throttled(setting, totals) if isinstance(setting, Throttle) else _ShareOfCalls(setting, totals)
