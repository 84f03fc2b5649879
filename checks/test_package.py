"""A plain install, in a new environment outside the checkout, runs all three commands."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from checks.running import ROOT, run

pytestmark = pytest.mark.timeout(300)

PACKAGES = {"grpc_steady": "client", "grpc_steady_tools": "client", "grpc_slow": "service", "grpc_lab": "lab"}


class Install:
    def __init__(self, folder, *requirements):
        self.bin = folder / "venv/bin"
        self.options = {"cwd": folder, "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}}
        run(sys.executable, "-m", "venv", folder / "venv")
        self.run("pip", "install", *requirements)

    def run(self, command, *arguments):
        return run(self.bin / command, *arguments, **self.options)


@pytest.fixture(scope="module", params=["wheel", "git URL, beside protobuf 6"])
def install(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    if request.param == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        return Install(folder, *folder.glob("*.whl"))
    return Install(folder, f"git+{ROOT.as_uri()}", "protobuf==6.*")


def test_the_packages_are_installed_whole_and_nothing_else(install):
    listing = "from importlib.metadata import files; print(*files('grpc-steady'), sep='\\n')"
    files = {Path(line) for line in install.run("python", "-c", listing).splitlines()}
    tops = {file.parts[0] for file in files if not file.parts[0].endswith(".dist-info")}
    assert tops == {*PACKAGES, ".."}
    assert {file.name for file in files if file.parts[0] == ".."} == {"grpc-steady", "grpc-slow", "grpc-lab"}
    for package, folder in PACKAGES.items():
        committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", package, cwd=ROOT / folder)
        assert {Path(package, "py.typed"), *map(Path, committed.splitlines())} <= files


def test_the_requirements_agree(install):
    assert "No broken requirements" in install.run("pip", "check")


def test_the_client_calls_and_probes_the_server(install):
    command = [install.bin / "grpc-slow", "--listen", "127.0.0.1:0", "--name", "installed"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes, **install.options) as server:
        try:
            [address] = re.findall(r"listening on (\S+)", server.stdout.readline())
            reply = install.run("grpc-steady", "call", address, "slow.v1.Slow/Get", "--plaintext", "-d", "{}")
            assert '"server": "installed"' in reply
            probed = install.run("grpc-steady", "probe", address, "--plaintext", "--json")
            assert json.loads(probed)["status"] == "healthy"
            server.send_signal(signal.SIGTERM)
            assert server.wait(30) == 0
        finally:
            server.kill()


def test_run_reaches_a_program_that_knows_only_grpcio(install):
    program = "import grpc; print(type(grpc.insecure_channel('orders:1')).__module__)"
    assert install.run("grpc-steady", "run", install.bin / "python", "-c", program).startswith("grpc_steady.")


def test_the_lab_runs_a_scenario(install):
    assert "failover" in install.run("grpc-lab", "list")
    assert json.loads(install.run("grpc-lab", "run", "failover", "--json"))
