"""Waits for a condition, which is quicker and surer than sleeping for a fixed time."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def wait_for[T](condition: Callable[[], T], timeout: float = 10, *, what: str = "") -> T:
    """Call `condition` until it returns something true, and return that. Raises `TimeoutError`."""
    pauses = _pauses(condition, time.monotonic() + timeout, timeout, what)
    while not (result := condition()):
        time.sleep(next(pauses))
    return result


async def async_wait_for[T](
    condition: Callable[[], T | Awaitable[T]], timeout: float = 10, *, what: str = ""
) -> T:
    """`wait_for` that lets the event loop run. `condition` may be async."""
    pauses = _pauses(condition, time.monotonic() + timeout, timeout, what)
    while True:
        answer = condition()
        if result := await answer if inspect.isawaitable(answer) else answer:
            return result
        await asyncio.sleep(next(pauses))


def _pauses(condition: Callable[[], object], end: float, timeout: float, what: str) -> Iterator[float]:
    pause = 0.001
    while time.monotonic() < end:
        yield pause
        pause = min(pause * 1.5, 0.02)
    raise TimeoutError(f"waited {timeout} s in vain for {what or getattr(condition, '__name__', condition)}")
