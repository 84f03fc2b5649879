"""How long a new process takes to import the channel, to start under `grpc-steady run`, or to print help."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.processes import installed
from benchmarks.table import Rig, Row, Table, millis
from benchmarks.timing import interleave

_PYTHON = (sys.executable, "-c")
_ONE_CHANNEL = "import grpc; grpc.insecure_channel('localhost:1').close()"


def _launch(command: Sequence[str], count: int) -> None:
    # An install compiles the sources. In a checkout, the first launch must be allowed to.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    for _ in range(count):
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)


def _compare(reference: str, command: Sequence[str], target: str, rig: Rig) -> Row:
    batches = [partial(_launch, [*_PYTHON, reference]), partial(_launch, command)]
    plain, ours = interleave(batches, rig.seconds)
    return {
        "Time": millis(ours.wall.median),
        "Over plain": millis(ours.wall.minus(plain.wall).median),
        "Target": target,
    }


def _under_run(program: str, rig: Rig, *, config: bool = False) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "steady.toml")).write_text('targets."*".dns_refresh = "1s"')
        run = [installed("grpc-steady"), "run", *([f"--config={file}"] if config else [])]
        return _compare(program, [*run, *_PYTHON, program], "under 30 ms over", rig)


TABLE = Table(
    title="Start-up",
    method=(
        "The whole life of a new process, with warm caches. Plain is the same program without "
        "`grpc-steady run`, and for the other rows `import grpc`."
    ),
    cases={
        "startup/import": partial(
            _compare, "import grpc", [*_PYTHON, "import grpc_steady"], "under 30 ms over"
        ),
        "startup/run/no-channel": partial(_under_run, "import grpc"),
        "startup/run/channel": partial(_under_run, _ONE_CHANNEL),
        "startup/run/config": partial(_under_run, _ONE_CHANNEL, config=True),
        **{
            f"startup/{name}": partial(
                _compare, "import grpc", [installed(name), "--help"], "under 300 ms in all"
            )
            for name in ("grpc-steady", "grpc-slow", "grpc-lab")
        },
    },
)
