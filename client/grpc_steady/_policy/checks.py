"""Checks for single fields. Each error names the field, the value and what is allowed."""

import math
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import overload

import grpc

Duration = float | timedelta

_CODES_BY_NUMBER = {code.value[0]: code for code in grpc.StatusCode}


@overload
def seconds(value: Duration) -> float: ...
@overload
def seconds(value: Duration | None) -> float | None: ...
def seconds(value: Duration | None) -> float | None:
    return value.total_seconds() if isinstance(value, timedelta) else value


def seconds_or_never(value: Duration | None) -> float:
    return math.inf if value is None else seconds(value)


def number(field: str, value: object, *, least: float = 0, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{field} must be a number, not {value!r}")
    if not (least <= value <= most and abs(value) < 1e18):
        allowed = f"at least {least:.10g}" if most == math.inf else f"from {least:.10g} to {most:.10g}"
        raise ValueError(f"{field} must be finite and {allowed}, not {value!r}")
    return value


def count(field: str, value: object, *, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{field} must be a whole number, not {value!r}")
    number(field, value, least=least, most=most)
    return value


def duration(field: str, value: object, *, least: float = 0.001) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | timedelta):
        raise TypeError(f"{field} must be seconds or a timedelta, not {value!r}")
    return number(f"{field} (seconds)", seconds(value), least=least)


def instance(field: str, value: object, *kinds: type) -> None:
    if not isinstance(value, kinds):
        names = " or ".join("None" if kind is type(None) else kind.__name__ for kind in kinds)
        raise TypeError(f"{field} must be of type {names}, not {value!r}")


def metadata_name(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{field} must be a metadata name or a function, not {value!r}")
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", value):
        raise ValueError(f'{field} must be a metadata name such as "x-user", not {value!r}')
    return value.lower()


def status_codes(field: str, values: object) -> frozenset[grpc.StatusCode]:
    """Accept codes, their names in any case and their numbers, as gRFC A6 does."""
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise TypeError(f"{field} must be a list of status codes, not {values!r}")
    return frozenset(_status_code(field, value) for value in values)


def _status_code(field: str, value: object) -> grpc.StatusCode:
    code = value
    if isinstance(value, str):
        code = grpc.StatusCode.__members__.get(value.strip().upper())
    elif type(value) is int:
        code = _CODES_BY_NUMBER.get(value)
    if not isinstance(code, grpc.StatusCode) or code is grpc.StatusCode.OK:
        raise ValueError(f"{field} must hold failure codes such as UNAVAILABLE, not {value!r}")
    return code


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches  # only a mistake needs it

    return next((f"did you mean {close}?" for close in get_close_matches(name[:80], known, n=1)), None)
