"""Durations in the arguments and attributes of parts."""

from datetime import timedelta

from grpc_slow.limits import MAX_SECONDS, within
from grpc_steady._support.durations import parse_duration

Duration = float | str | timedelta


def to_seconds(name: str, duration: Duration) -> float:
    if isinstance(duration, str):
        try:
            duration = parse_duration(duration)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    elif isinstance(duration, timedelta):
        duration = duration.total_seconds()
    within(name, duration, MAX_SECONDS, " s")
    return duration


class Seconds:
    """An attribute that is checked as it is set. A background thread could only fail on it in silence."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, part: object, owner: type) -> float:
        seconds: float = vars(part)[self._name]
        return seconds

    def __set__(self, part: object, duration: Duration | None) -> None:
        vars(part)[self._name] = to_seconds(self._name, duration or 0)
