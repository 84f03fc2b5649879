"""Keeps an endpoint that an answer has dropped as a draining one, in case the next answers bring it back.

Many DNS servers give a few of a name's addresses at a time. A draining endpoint takes no calls while a listed
one is ready, so a real removal is followed at once, and all that lingers is an idle connection.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from grpc_steady._resolver.endpoint import Endpoint

# Long enough to see a small rotation come round.
ANSWERS = 4
# Once an endpoint has come back: long enough that chance seldom leaves one of a dozen out.
ANSWERS_IF_PARTIAL = 64
# Connections are replaced at about this age anyway.
SECONDS = 300.0


class _Seen(NamedTuple):
    endpoint: Endpoint
    answer: int
    at: float


class Lingering:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, ...], _Seen] = {}
        self._listed: tuple[Endpoint, ...] = ()
        self._answers = 0
        self._partial_until = 0

    def note(self, listed: tuple[Endpoint, ...], now: float) -> None:
        self._answers += 1
        self._listed = listed
        self._seen = {
            key: seen for key, seen in self._seen.items() if self._lasts(seen, ANSWERS_IF_PARTIAL, now)
        }
        for endpoint in listed:
            seen = self._seen.get(endpoint.addresses)
            if seen and seen.answer < self._answers - 1:
                self._partial_until = self._answers + ANSWERS_IF_PARTIAL
            self._seen[endpoint.addresses] = _Seen(endpoint, self._answers, now)

    def endpoints(self, now: float) -> tuple[tuple[Endpoint, ...], float]:
        """Those listed and those that linger, and the time at which the first of the latter goes."""
        answers = ANSWERS_IF_PARTIAL if self._answers <= self._partial_until else ANSWERS
        dropped = [
            seen
            for seen in self._seen.values()
            if seen.answer < self._answers and self._lasts(seen, answers, now)
        ]
        draining = (replace(seen.endpoint, draining=True) for seen in dropped)
        return (*self._listed, *draining), min((seen.at + SECONDS for seen in dropped), default=math.inf)

    def _lasts(self, seen: _Seen, answers: int, now: float) -> bool:
        return self._answers - seen.answer <= answers and now < seen.at + SECONDS
