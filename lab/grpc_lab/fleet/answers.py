"""What became of a fleet's calls, and the statistics over them."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean, stdev
from typing import NamedTuple

_BLOCK = 1.0  # seconds: calls that are this close share a queue, so they are resampled together
_RESAMPLES = 200


class Answer(NamedTuple):
    """`late` and `took` count from when the call was due."""

    due: float
    caller: int
    late: float
    took: float
    error: str
    cost: float = 0.0
    backend: int = -1
    hit: bool = False


def p99(values: Iterable[float]) -> float:
    """By nearest rank. Of no values it is `math.inf`, which misses every upper limit."""
    ordered = sorted(values)
    return ordered[math.ceil(0.99 * len(ordered)) - 1] if ordered else math.inf


class Answers(list[Answer]):
    """Times are those of the calls that succeeded: a quick refusal must not pass for a quick answer."""

    @property
    def good(self) -> list[Answer]:
        return [answer for answer in self if not answer.error]

    def errors(self) -> Counter[str]:
        return Counter(answer.error for answer in self if answer.error)

    def mean(self) -> float:
        return fmean([answer.took for answer in self.good] or [math.inf])

    def p99(self) -> float:
        return p99(answer.took for answer in self.good)

    def waits(self) -> list[float]:
        """Each call's time less its cost."""
        return [answer.took - answer.cost for answer in self.good]

    def share(self, counts: Callable[[Answer], bool]) -> float:
        return fmean([counts(answer) for answer in self.good] or [0])


def noise(statistic: Callable[[Answers], float], first: Answers, second: Answers) -> float:
    """How far two runs of one client with the same calls differ: two standard errors, by block bootstrap."""
    blocks: defaultdict[int, tuple[Answers, Answers]] = defaultdict(lambda: (Answers(), Answers()))
    for side, answers in enumerate((first, second)):
        for answer in answers.good:
            blocks[int(answer.due / _BLOCK)][side].append(answer)
    pairs = [pair for pair in blocks.values() if all(pair)]
    if not pairs:
        return 0.0
    dice = random.Random(0)
    differences = []
    for _ in range(_RESAMPLES):
        one, other = Answers(), Answers()
        for left, right in dice.choices(pairs, k=len(pairs)):
            one += left
            other += right
        differences.append(statistic(one) - statistic(other))
    return 2 * stdev(differences)
