"""What a fault is, which calls it hits, and what several of them add up to. No I/O."""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import grpc
from h2.errors import ErrorCodes

from grpc_slow.limits import MAX_COUNT, MAX_FAULTS, MAX_SECONDS, MAX_SIZE, BadInput, short, within

STATUS_BY_NUMBER: dict[int, grpc.StatusCode] = {code.value[0]: code for code in grpc.StatusCode}


def parse_status(text: str) -> grpc.StatusCode:
    """Read a status by its name, in any letter case, or by its number."""
    wanted = text.strip().upper().replace("-", "_")
    for number, code in STATUS_BY_NUMBER.items():
        if wanted in (code.name, str(number)):
            return code
    raise BadInput(f"{text!r} is not a gRPC status, such as UNAVAILABLE or 14")


def parse_error_code(text: str) -> ErrorCodes:
    """Read an HTTP/2 error code by its name, in any letter case, or by its number."""
    wanted = text.strip().upper().replace("-", "_")
    for code in ErrorCodes:
        if wanted in (code.name, str(code.value)):
            return code
    raise BadInput(f"{text!r} is not an HTTP/2 error code, such as NO_ERROR, REFUSED_STREAM or 8")


@dataclass(frozen=True, kw_only=True, slots=True)
class Fault:
    """One way to be slow or to fail. Durations are seconds. The fields are explained in slow.proto."""

    method: str = "*"
    probability: float = 1
    delay: float = 0
    jitter: float = 0
    size: int = 0
    status: grpc.StatusCode | str | None = None
    details: str = ""
    fail_first: int = 0
    pushback: float | None = None
    headers_first: bool = False
    interval: float = 0
    stall_after: int | None = None
    break_after: int | None = None
    lose_reply: bool = False
    reset: ErrorCodes | str | None = None
    goaway: ErrorCodes | str | None = None

    def __post_init__(self) -> None:
        short("method", self.method)
        if "/" not in self.method.lstrip("/") and "*" not in self.method:
            raise BadInput(f"method {self.method!r} can match nothing: write pkg.Service/Method, or use *")
        within("probability", self.probability, 1)
        for name in ("delay", "jitter", "interval"):
            within(name, getattr(self, name), MAX_SECONDS, " s")
        within("pushback", self.pushback or 0, MAX_SECONDS, " s", least=-MAX_SECONDS)
        within("size", self.size, MAX_SIZE, " bytes")
        for name in ("fail_first", "stall_after", "break_after"):
            within(name, getattr(self, name) or 0, MAX_COUNT)
        short("details", self.details)
        if isinstance(self.status, str):
            object.__setattr__(self, "status", parse_status(self.status))
        if self.status is grpc.StatusCode.OK:
            raise BadInput("status OK is not a failure: leave it out")
        for name in ("reset", "goaway"):
            if (code := getattr(self, name)) is not None:
                object.__setattr__(self, name, parse_error_code(str(code)))
        if self.reset is not None:
            self._refuse_beside("reset", "goaway", "status", "pushback", "details")
        if self.goaway is not None:
            self._refuse_beside("goaway", "status", "pushback")
        if self.is_farewell:
            self._refuse_beside("goaway NO_ERROR", "break_after", "lose_reply", "headers_first")

    def _refuse_beside(self, way: str, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None and value is not False and value != "":
                raise BadInput(f"{name} does not go with {way} in one fault")

    @property
    def is_farewell(self) -> bool:
        """Whether it sends the GOAWAY that lets open calls end."""
        return self.goaway is ErrorCodes.NO_ERROR

    @property
    def needs_proxy(self) -> bool:
        """Whether it sends HTTP/2 frames, which grpcio has no way to ask for."""
        return self.reset is not None or self.goaway is not None

    @property
    def fails(self) -> bool:
        """Whether it ends a call. Any setting of a failure implies one."""
        if self.is_farewell:
            return False
        settings = (self.status, self.pushback, self.break_after, self.reset, self.goaway)
        switches = (self.details, self.fail_first, self.headers_first, self.lose_reply)
        return any(setting is not None for setting in settings) or any(switches)

    @property
    def code(self) -> grpc.StatusCode:
        return self.status if isinstance(self.status, grpc.StatusCode) else grpc.StatusCode.UNAVAILABLE

    def matches(self, method: str) -> bool:
        return self.method == "*" or fnmatchcase(method, self.method.lstrip("/"))


class Effect:
    """The sum of the faults that hit one call. Delays add up; otherwise the first to set a thing wins."""

    # Defaults on the class keep a call without faults cheap.
    delay: float = 0
    size = 0
    interval: float = 0
    stall_after: int | None = None
    refusal: Fault | None = None  # fails the call as soon as the delay is over
    breakage: Fault | None = None  # fails it in place of a reply
    loss: Fault | None = None  # fails it in place of whatever it would have answered
    farewell: Fault | None = None  # sends GOAWAY, and lets the call go on

    def add(self, fault: Fault, attempt: int) -> None:
        self.delay += fault.delay
        self.size = self.size or fault.size
        self.interval = self.interval or fault.interval
        if self.stall_after is None:
            self.stall_after = fault.stall_after
        if 0 < fault.fail_first < attempt:
            return
        if fault.is_farewell:
            self.farewell = self.farewell or fault
        elif fault.lose_reply:
            self.loss = self.loss or fault
        elif fault.break_after is not None:
            self.breakage = self.breakage or fault
        elif fault.fails:
            self.refusal = self.refusal or fault

    @property
    def touches_replies(self) -> bool:
        return bool(self.interval or self.stall_after is not None or self.breakage or self.loss)

    def failure_after(self, replies: int) -> Fault | None:
        """Return the fault that fails the call in place of its next reply."""
        if self.breakage is not None and self.breakage.break_after == replies:
            return self.breakage
        return self.loss


class Faults:
    """A server's own faults. The same seed and the same calls give the same draws."""

    def __init__(self, faults: Iterable[Fault] = (), seed: int | None = None) -> None:
        self.all = tuple(faults)
        within("faults", len(self.all), MAX_FAULTS, " in number")
        within("seed", seed or 0, 2**63 - 1, least=-(2**63))
        self.seed = seed
        self._random = random.Random(seed).random

    def draw(self, method: str, attempt: int) -> Effect:
        effect = Effect()
        for fault in self.all:
            if fault.matches(method) and self._random() < fault.probability:
                effect.add(fault, attempt)
                effect.delay += fault.jitter * self._random()
        return effect
