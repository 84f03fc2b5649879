"""A network and an /etc/hosts of their own let the libraries use ordinary names and ports."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from checks.running import ROOT, run


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    user, group = os.getuid(), os.getgid()
    os.unshare(os.CLONE_NEWNS | os.CLONE_NEWNET | (os.CLONE_NEWUSER if user else 0))
    if user:
        for name, text in {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {group} 1"}.items():
            Path("/proc/self", name).write_text(text)
    path = tmp_path_factory.mktemp("etc") / "hosts"
    path.touch()
    run("mount", "--make-rprivate", "/")
    run("mount", "--bind", path, "/etc/hosts")
    run("ip", "link", "set", "lo", "up")
    return path


@pytest.fixture
def point(hosts):
    def point(name, *addresses):
        hosts.write_text("".join(f"{address} {name}\n" for address in addresses))

    return point


@pytest.fixture
def start(hosts):
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, text=True, **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def program(start, tmp_path):
    """Starts a script with the docs' config file, and returns a function that asks it for a line."""
    config = tmp_path / "steady.toml"
    config.write_text(re.search(r"```toml\n(.*?)```", (ROOT / "docs/adopting.md").read_text(), re.DOTALL)[1])

    def program(script, *arguments, switch="on"):
        launcher = Path(sys.executable).with_name("grpc-steady"), "run", "--config", config
        python = sys.executable, Path(__file__).with_name(script), *arguments
        environment = {
            name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = start(*launcher, *python, env=environment | {"GRPC_STEADY": switch}, **pipes)

        def ask():
            print(file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        return ask

    return program
