"""The commands in a locale that is not UTF-8, and with nowhere to write."""

import json
import os
import subprocess

import pytest

from tests.tools.cli.running import COMMAND

TEXT = "Łódź é 🚀"


def run_in(environment, *words, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([*COMMAND, *words], env=os.environ | environment, timeout=50, **streams)


@pytest.mark.parametrize(
    "environment", [{"LC_ALL": "C", "PYTHONUTF8": "0"}, {"PYTHONIOENCODING": "latin-1"}], ids=["C", "latin-1"]
)
def test_text_passes_both_ways_in_any_locale(server, environment):
    data = f'{{"id": "{TEXT}"}}'.encode()
    done = run_in(environment, "call", "-plaintext", server.address, "slow.v1.Slow/Get", "-d", data)
    assert json.loads(done.stdout)["id"] == TEXT
    assert server.runs(TEXT) == 1


def test_a_request_that_is_not_utf8_is_refused(server):
    done = run_in({}, "call", server.address, "slow.v1.Slow/Get", "-d", b'{"id": "\xe9"}')
    assert (done.returncode, b"must be UTF-8" in done.stderr) == (2, True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("words", "unbuffered"),
    [
        (("call", "{}", "slow.v1.Slow/Get", "-plaintext"), ""),
        (("call", "{}", "slow.v1.Slow/Get", "-plaintext", "-json", "-forever"), "1"),
        (("probe", "{}", "-plaintext"), ""),
        (("--version",), ""),
        (("call", "--help"), "1"),
    ],
)
def test_a_full_disk_is_one_line(server, words, unbuffered):
    with open("/dev/full", "w") as full:
        done = run_in(
            {"PYTHONUNBUFFERED": unbuffered}, *(word.format(server.address) for word in words), stdout=full
        )
    assert done.returncode == 1
    assert done.stderr.endswith(b"grpc-steady: cannot write the output: No space left on device\n")
    assert b"Traceback" not in done.stderr
