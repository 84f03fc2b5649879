"""Where it cannot make its own network, the lesson says so. `make check-lessons` runs it in full."""

import json
import os

from grpc_lab.cli import main

FORBIDDING = """
import os

def unshare(flags):
    raise PermissionError(1, os.strerror(1))

os.unshare = unshare
"""


def test_without_namespaces_it_is_skipped_with_the_reason(tmp_path, monkeypatch, capsys):
    (tmp_path / "sitecustomize.py").write_text(FORBIDDING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")  # the command would leave it set
    assert main(["run", "discovery", "--json"]) == 0
    [result] = json.loads(capsys.readouterr().out)["scenarios"]
    [reason] = result["skipped"].values()
    assert (result["rows"], "network namespaces" in reason) == ([], True)
