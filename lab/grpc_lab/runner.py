"""Runs scenarios one after another. One that breaks is a failed result, and the rest still run."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

from grpc_lab.catalog import COMPARISONS, Scenario
from grpc_lab.clients.callers import Loop
from grpc_lab.lab import Lab, Setup
from grpc_lab.results import Result
from grpc_lab.workload import Workload
from grpc_slow.testing import Kit


def run(
    scenarios: Sequence[Scenario], setup: Setup, progress: Callable[[str, str], None]
) -> Iterator[Result]:
    with closing(Loop()) as loop:
        for number, scenario in enumerate(scenarios, 1):
            step = f"[{number}/{len(scenarios)}] {scenario.name}"
            progress(step, "")
            yield _run_one(scenario, setup, loop, partial(progress, step))


def _run_one(scenario: Scenario, setup: Setup, loop: Loop, progress: Callable[[str], None]) -> Result:
    workload = setup.adjusted(Workload()) if scenario.group == COMPARISONS else None
    result = Result(scenario.name, scenario.title, scenario.why, workload)
    began = time.monotonic()
    try:
        with Kit() as kit:
            scenario.run(Lab(result, setup, loop, kit, progress))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        result.error = f"{type(error).__name__}: {error} (in {place.name}, line {place.lineno})"
    result.duration = time.monotonic() - began
    return result
