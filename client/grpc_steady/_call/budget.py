"""Caps on retries and hedges."""

import math

from grpc_steady._policy.method import Hedge, Retry
from grpc_steady._policy.policy import Policy
from grpc_steady._policy.values import Budget, Throttle

_TOKEN = 1000  # gRFC A6 counts in thousandths


class Allowance:
    """Allows everything."""

    def balance(self) -> float:
        """How many extra attempts it would allow now."""
        return math.inf

    def note_failure(self) -> None:
        """An attempt failed with a code that is worth repeating."""

    def spend(self) -> bool:
        """Take one extra attempt, if it is allowed."""
        return True


class _ShareOfCalls(Allowance):
    """Works from the channel's count of calls, so that a healthy call only has to count itself."""

    def __init__(self, budget: Budget, budgets: Budgets) -> None:
        self._budget, self._budgets = budget, budgets
        self._tokens, self._counted = float(budget.burst), budgets.calls

    def balance(self) -> float:
        earned = (self._budgets.calls - self._counted) * self._budget.ratio
        self._tokens, self._counted = min(self._tokens + earned, self._budget.burst), self._budgets.calls
        return self._tokens

    def spend(self) -> bool:
        allowed = self.balance() >= 1
        self._tokens -= allowed
        return allowed


class Throttled(Allowance):
    """gRFC A6: failures cost a token, successes earn some, and more than half must be left."""

    def __init__(self, throttle: Throttle) -> None:
        self._tokens = self._most = round(throttle.max_tokens * _TOKEN)
        self._earning = round(throttle.token_ratio * _TOKEN)

    def balance(self) -> float:
        return max(self._tokens - self._most // 2, 0) / _TOKEN

    def note_success(self) -> None:
        self._tokens = min(self._tokens + self._earning, self._most)

    def note_failure(self) -> None:
        self._tokens = max(self._tokens - _TOKEN, 0)

    def spend(self) -> bool:
        return self.balance() > 0


class Budgets:
    def __init__(self, policy: Policy) -> None:
        self.calls = 0
        retries, hedges = policy.retry_budget, policy.hedge_budget
        self.hedges = _ShareOfCalls(hedges, self) if hedges else Allowance()
        self._ours, self._configs = Allowance(), Allowance()
        if isinstance(retries, Throttle):
            # As in grpcio, only a service config's own methods fill and drain its throttle.
            self._ours, self._configs = Throttled(retries), Throttled(retries)
        elif retries:
            self._ours = _ShareOfCalls(retries, self)

    def retries_of(self, retry: Retry | None, hedge: Hedge | None) -> Allowance:
        if retry and retry.budgeted:
            return self._ours
        return self._configs if retry or hedge else Allowance()

    def retries_left(self) -> float:
        return min(self._ours.balance(), self._configs.balance())
