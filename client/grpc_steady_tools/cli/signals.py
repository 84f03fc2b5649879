"""Lets Ctrl-C and SIGTERM stop a command in good order, so that it can still report."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any


async def run_until_signal(work: Coroutine[Any, Any, None]) -> int | None:
    """Run `work` to its end and return None, or cancel it and return the signal that asked for that."""
    loop = asyncio.get_running_loop()
    task = asyncio.create_task(work)
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if not received:
            loop.call_soon_threadsafe(task.cancel)
        received.append(number)

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        await task
    except asyncio.CancelledError:
        if not received:
            raise
        return received[0]
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    return None
