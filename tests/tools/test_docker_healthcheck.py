"""The image's health check gives only the two exit codes that Docker defines."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

from tests.tools.probe import peers

DOCKERFILE = (Path(__file__).parents[2] / "Dockerfile").read_text()


def check(target):
    [command] = re.findall(r"^HEALTHCHECK [^\n]*\\\n +CMD (.*)", DOCKERFILE, re.MULTILINE)
    environment = {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.defpath]),
        "GRPC_SLOW_LISTEN": target.replace("127.0.0.1", "0.0.0.0"),
    }
    return subprocess.run(command, shell=True, env=environment, capture_output=True, timeout=50).returncode


def test_exit_codes():
    with (
        peers.closed_port() as down,
        peers.grpcio_server(add=peers.standard_services("NOT_SERVING")) as sick,
        peers.grpcio_server(add=peers.standard_services()) as well,
    ):
        assert [check(down), check(sick), check(well)] == [1, 1, 0]
