"""What a call that streams adds: replaying requests, timing silences, and resuming."""

import copy
import math
from typing import Any

from grpc import StatusCode

from grpc_steady._balancer.connection import Connection
from grpc_steady._call import statuses
from grpc_steady._call.attempt import Attempt
from grpc_steady._call.call import Call
from grpc_steady._call.outcome import Step
from grpc_steady._call.plan import Again, Failure
from grpc_steady._call.replay import ReplayBuffer
from grpc_steady._support.log import logger
from grpc_steady._support.status import CANNOT_SERIALIZE, own_status

_CATCH_UP = 0.05  # if this process was held up, a response may be here and not yet seen
_HELD_UP_WELL = 1.0  # a quiet stream that lasted this long before it broke was not failing


class StreamCall(Call):
    requests: ReplayBuffer | None = None
    direct: Any = None
    """The grpcio call, once nothing is left to decide between it and the reader."""
    responding: Connection
    reading_since = math.inf
    """Silence counts only while the caller waits, so a slow reader is not taken for a dead server."""
    _responded: Attempt | None = None
    _request: Any = None
    _last_response: Any = None

    def keep(self, request: Any) -> None:
        """Keep what another attempt would need."""
        if self.route.streams_requests:
            self.requests = ReplayBuffer(self.core.replay_memory)
        elif self.route.resume is not None:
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
            attempt.connection.streamed = True
            if attempt is not self._responded:
                self._first_response(attempt)
            return True

    def _first_response(self, attempt: Attempt) -> None:
        self._responded, self.responding, self._tried = attempt, attempt.connection, ()
        if self.requests is not None:
            self.requests.commit()
        if self._plan is not None:
            self._plan.made_progress()
        if self.route.resume is None and self.route.message_timeout == math.inf:
            self.direct, self._last_response = attempt.raw, None
        if attempt.code is None:
            self.core.balancer.liveness.heard(attempt.connection, self.core.now())

    def _set_timers(self, attempt: Attempt) -> None:
        super()._set_timers(attempt)
        self._set_timer(self.route.message_timeout, self._check_silence)

    def _attempt_timed_out(self, attempt: Attempt, *, excused: bool = False) -> Step | None:
        if not self.route.streams_responses:
            return super()._attempt_timed_out(attempt)
        if attempt is self._responded or attempt.code is not None:
            return None
        wait = self._wait_on(attempt, self.route.attempt_timeout, excused)
        if wait is None:
            return super()._attempt_timed_out(attempt)
        attempt.timer = self._later(wait[0], lambda: self._attempt_timed_out(attempt, excused=wait[1]))
        return None

    def _check_silence(self, *, excused: bool = False) -> Step | None:
        attempt, limit = self.current, self.route.message_timeout
        if attempt is None or attempt.code is not None:
            return None
        if (wait := self._wait_on(attempt, limit, excused)) is not None:
            self._set_timer(wait[0], lambda: self._check_silence(excused=wait[1]))
            return None
        status = statuses.silent(self._whereabouts(attempt), "message_timeout", limit)
        step = self._move_on(attempt, status, Failure(status.code, timed_out=True))
        return step or self._end_with(attempt, status.code, status)

    def _wait_on(self, attempt: Attempt, limit: float, excused: bool) -> tuple[float, bool] | None:
        """When to look again, and if that is the last look. None once the reader has waited `limit`."""
        left = max(self.reading_since, attempt.started) + limit - self.core.now()
        if left > 0 or attempt.raw is None:
            return min(max(left, 0.001), limit), False
        return None if excused else (_CATCH_UP, True)

    def _request_size(self) -> int:
        return super()._request_size() if self.requests is None else self.requests.size

    def _again(self, attempt: Attempt, failure: Failure) -> Again | None:
        now, plan, responded = self.core.now(), self._planned(), self._responded is not None
        if responded and failure.broken and now - attempt.started > _HELD_UP_WELL:
            plan.made_progress()
        replayable = self.requests is None or self.requests.replayable
        again = plan.after_failure(failure, now, responded=responded, replayable=replayable)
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

    def _finish(self) -> None:
        if self.requests is not None:
            with self.core.lock:
                self.requests.commit()
        super()._finish()
