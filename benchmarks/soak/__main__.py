"""Call through kills, freezes, drains and DNS faults, and fail if the channel breaks a promise."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
from tabulate import tabulate

from benchmarks.soak.chaos import Chaos
from benchmarks.soak.edits import changing
from benchmarks.soak.records import DEADLINE, Call, Episode, Usage
from benchmarks.soak.verdict import judge, quarters
from grpc_slow.testing import Cluster
from grpc_steady._support.durations import parse_duration

_SERVERS = 5
_WORKERS = 2  # few enough that calls often wait in a server's line
_CHANNELS = 4  # sync and aio, by DNS and pushed
_SWING = 2 * _SERVERS - 2  # a channel has from one connection to each of two servers, to two to all
_MOST_TIMES = 100
_SHORTEST = 30
_SAMPLE_INTERVAL = 0.5
_EXAMPLES = 40  # a whole traceback


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--duration", type=parse_duration, default=1200.0, help="default: 20m")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="repeats a run's faults")
    parser.add_argument(
        "--times", type=int, default=1, help=f"spread the calls over this many times {_CHANNELS} channels"
    )
    options = parser.parse_args()
    if not 1 <= options.times <= _MOST_TIMES:
        parser.error(f"--times: {options.times} is not between 1 and {_MOST_TIMES}")
    channels = options.times * _CHANNELS
    if options.duration < _SHORTEST:
        parser.error(f"--duration: it takes at least {_SHORTEST}s to see whether usage levels off")

    with (
        Cluster(_SERVERS, max_connection_age=11, workers=_WORKERS) as cluster,
        tempfile.TemporaryDirectory() as folder,
    ):
        log, errors, config = (Path(folder, name) for name in ("calls", "errors", "steady.toml"))
        with (
            changing(config, random.Random(options.seed)),
            _load([cluster.target, str(channels)], config, log, errors) as load,
            _sampling(load.pid) as usage,
        ):
            chaos = Chaos(cluster, random.Random(options.seed), partial(_push, load))
            episodes = _run(chaos, options.duration, load)
        # The last line is cut short if the process had to be killed.
        calls = [Call(*json.loads(line)) for line in log.read_text().split("\n")[:-1]]
        complaints = errors.read_text().splitlines()
        if load.returncode:
            complaints.append(f"exit status {load.returncode}")
        if not calls:
            sys.exit("\n".join(["no call ended", *complaints]))
        verdict = judge(calls, cluster.run_counts(), episodes, usage, channels * _SWING)
    verdict["The client prints nothing, and exits when told"] = complaints

    print(f"Seed {options.seed}, {options.duration:g} s, {_SERVERS} servers, {channels} channels.", end=" ")
    _report(calls, episodes, usage, verdict)
    sys.exit(any(verdict.values()))


@contextmanager
def _load(
    arguments: Sequence[str], config: Path, log: Path, errors: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """It has a process of its own, so that what it uses is the channel's alone."""
    command = [sys.executable, "-m", "benchmarks.soak.load", *arguments]
    # grpcio notes some GOAWAYs at the level of information, and anything printed fails the soak.
    environment = os.environ | {"GRPC_STEADY_CONFIG": str(config), "GRPC_VERBOSITY": "ERROR"}
    with (
        log.open("w") as stdout,
        errors.open("w") as stderr,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=environment, bufsize=0
        ) as process,
    ):
        try:
            yield process
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=3 * DEADLINE)
        finally:
            process.kill()


def _push(load: subprocess.Popen[bytes], addresses: list[str]) -> None:
    assert load.stdin
    with suppress(BrokenPipeError):  # its exit status tells why
        load.stdin.write(json.dumps(addresses).encode() + b"\n")


@contextmanager
def _sampling(pid: int) -> Iterator[list[Usage]]:
    process, stop = psutil.Process(pid), threading.Event()
    usage: list[Usage] = []

    def sample() -> None:
        with suppress(psutil.NoSuchProcess):
            while not stop.wait(_SAMPLE_INTERVAL):
                usage.append(
                    Usage(round(process.memory_info().rss / 1e6, 1), process.num_fds(), process.num_threads())
                )

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield usage
    finally:
        stop.set()
        sampler.join()


def _run(chaos: Chaos, duration: float, load: subprocess.Popen[bytes]) -> list[Episode]:
    began, episodes = time.monotonic(), []
    for episode in chaos.episodes():
        episodes.append(episode)
        print(f"{episode.ended - began:5.0f} of {duration:g} s: {episode.name}", file=sys.stderr)
        if episode.ended - began >= duration or load.poll() is not None:
            break
    return episodes


def _report(
    calls: Sequence[Call], episodes: Sequence[Episode], usage: Sequence[Usage], verdict: dict[str, list[str]]
) -> None:
    print("Faults:", ", ".join(f"{name} {n}" for name, n in Counter(each.name for each in episodes).items()))
    totals = Counter(call.method for call in calls)
    failed = Counter(call.method for call in calls if call.error)
    tables: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("Method", "Calls", "Failed"): [(method, n, failed[method]) for method, n in sorted(totals.items())],
        ("Quarter", "MB", "Descriptors", "Threads"): [(n, *u) for n, u in enumerate(quarters(usage), 1)],
        ("Promise", "Breaches"): [(promise, len(found)) for promise, found in verdict.items()],
    }
    for headers, rows in tables.items():
        print(f"\n{tabulate(rows, headers, tablefmt='github', intfmt=',')}")
    for promise, found in verdict.items():
        if found:
            print(f"\nBROKEN: {promise}", *found[:_EXAMPLES], sep="\n- ")


if __name__ == "__main__":
    main()
