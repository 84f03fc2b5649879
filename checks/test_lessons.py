"""Runs the lesson that needs network namespaces. Here a skip is a failure."""

import json
import subprocess
import sys


def test_discovery():
    command = [sys.executable, "-m", "grpc_lab", "run", "discovery", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=50)
    [result] = json.loads(done.stdout)["scenarios"]
    assert (done.returncode, result["skipped"], len(result["rows"])) == (0, {}, 4), result
