"""What a call that streams adds: replaying requests, timing silences, and resuming."""

import copy
import math
from typing import Any

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.call import Call
from grpc_steady._call.plan import Again, Failure
from grpc_steady._call.replay import ReplayBuffer
from grpc_steady._support.reporter import logger
from grpc_steady._support.status import CANNOT_SERIALIZE, own_status
from grpc_steady.events import AttemptKind

_CATCH_UP = 0.05


class StreamCall(Call):
    requests: ReplayBuffer | None = None
    direct: Any = None
    """The grpcio call, once nothing is left to decide between it and the reader."""
    reading_since = math.inf
    """Silence counts only while the caller waits, so a slow reader is not taken for a dead server."""
    _responded: Attempt | None = None
    _excused = False
    _request: Any = None
    _last_response: Any = None

    def keep_for_resume(self, request: Any) -> None:
        if self.route.resume is not None:
            self._request = copy.deepcopy(request)

    def next_request(self, attempt: Attempt) -> bytes | None:
        """None if there is none yet, or the attempt has ended."""
        assert self.requests is not None
        with self.core.lock:
            return self.requests.take() if attempt.code is None else None

    def add_request(self, request: Any) -> None:
        assert self.requests is not None
        payload = self.binding.serialize(request)
        if payload is None:
            self.abort(CANNOT_SERIALIZE)
        else:
            self.requests.unsent.append(payload)

    def has_sent_all(self, attempt: Attempt) -> bool:
        """Whether the attempt may half-close. A server must never take part of an upload for the whole."""
        assert self.requests is not None
        with self.core.lock:
            return attempt.code is None and self.requests.finished and not self.requests.unsent

    def accept(self, attempt: Attempt, response: Any) -> bool:
        """Whether a response may go to the caller. Not if another attempt is going to send it again."""
        with self.core.lock:
            if attempt is not self.current:
                return False
            self._last_response, self.reading_since = response, math.inf
            if attempt is not self._responded:
                self._first_response(attempt)
            return True

    def _first_response(self, attempt: Attempt) -> None:
        self._responded = attempt
        if self.requests is not None:
            self.requests.commit()
        if self._plan is not None:
            self._plan.made_progress()
        if self.route.resume is None and self.route.message_timeout == math.inf:
            self.direct, self._last_response = attempt.raw, None
        if attempt.code is None:
            self.core.balancer.rotation.heard(attempt.connection, self.core.now())
            if self.route.times_silence:
                self._set_timer(self.route.message_timeout, self._check_silence)

    def _begin(self, connection: Connection, kind: AttemptKind, now: float) -> Attempt:
        attempt = super()._begin(connection, kind, now)
        if self.route.times_silence:
            self._excused = False
            self._set_timer(self._silence_limit()[0], self._check_silence)
        return attempt

    def _finish(self) -> None:
        if self.requests is not None:
            self.requests.commit()
        super()._finish()

    def _silence_limit(self) -> tuple[float, str]:
        between = self.route.message_timeout, "message_timeout"
        return (
            between
            if self.current is self._responded
            else min(between, (self._attempt_limit(), "attempt_timeout"))
        )

    def _check_silence(self) -> None:
        with self.core.lock:
            attempt = self.current
            if attempt is None or attempt.code is not None:
                return
            limit, setting = self._silence_limit()
            left = max(self.reading_since, attempt.started) + limit - self.core.now()
            if left > 0 or attempt.raw is None:
                self._excused = False
                self._set_timer(min(max(left, 0.001), limit), self._check_silence)
                return
            # If this process was held up, the response may be here and not yet seen.
            if not self._excused:
                self._excused = True
                self._set_timer(_CATCH_UP, self._check_silence)
                return
            step = self._timed_out(attempt, setting, limit)
        step()

    def _again(self, failure: Failure, now: float) -> Again | None:
        replayable = self.requests is None or self.requests.replayable
        again = self._planned().after_failure(
            failure, now, responded=bool(self._responded), replayable=replayable
        )
        if again and self.requests is not None:
            self.requests.rewind()
        return again

    def _go_on(self, ended: Attempt, again: Again | None) -> None:
        if again and ended is self._responded:
            self._resume()
        super()._go_on(ended, again)

    def _resume(self) -> None:
        assert self.route.resume is not None
        try:
            self.payload = self.binding.serialize(
                self.route.resume(copy.deepcopy(self._request), self._last_response)
            )
        except Exception as error:
            logger.exception("Method.resume raised")
            self.abort(own_status(StatusCode.UNKNOWN, f"Method.resume raised {type(error).__name__}"))
            return
        if self.payload is None:
            self.abort(CANNOT_SERIALIZE)
