"""The docs' shell commands. Calls are run, and the rest must at least be understood.

Docker and grpcurl are run by `make check-compose`, and installs by `make check-package`.
"""

import re
import shlex
import subprocess
import sys

import pytest

from grpc_lab import cli as lab_cli
from grpc_slow.cli.parser import parse as parse_server_flags
from grpc_steady_tools.cli.arguments import parse_arguments
from tests.docs.pages import PAGES, ROOT, SERVER, Block, blocks, inline_tokens, place

FAILED_CALL = range(65, 81)  # some examples ask for one


def commands(program):
    """Return the arguments of each use of the program, up to any pipe, redirection or comment."""
    return [
        Block(block.place, shlex.split(match[1], comments=True))
        for block in blocks("sh", "bash", "console")
        for match in re.finditer(
            rf"""^(?:\$ )?(?:\w+=\S+ )*(?:\S*/)?{program}((?: (?:'[^']*'|"[^"]*"|[^'"|&;>\n])*)?)(?![\w-])""",
            block.text.replace("\\\n", " "),
            re.MULTILINE,
        )
    ]


def test_make_targets_exist_and_are_in_the_help():
    listed = subprocess.run(["make", "help"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    quoted = (token.content for page in PAGES for token in inline_tokens(page) if token.type == "code_inline")
    named = {command.text[0] for command in commands("make")}
    named |= {text.split()[1] for text in quoted if text.startswith("make ")}
    assert named
    assert named <= set(re.findall(r"^  make (\S+)", listed, re.MULTILINE))


@pytest.mark.parametrize("command", commands("grpc-slow"), ids=place)
def test_server_flags_are_understood(command):
    assert parse_server_flags(command.text, {}).listen


@pytest.mark.parametrize("command", commands("grpc-lab"), ids=place)
def test_lab_flags_are_understood(command, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda program: program)  # Envoy need not be here
    assert lab_cli._parser().parse_args(command.text).command == command.text[0]


@pytest.mark.parametrize("command", commands("grpc-steady"), ids=place)
def test_client_command(command, server):
    arguments = parse_arguments(command.text)
    assert arguments.command == command.text[0]
    if (
        arguments.command == "call"
        and arguments.target == SERVER
        and not (arguments.forever or arguments.duration)
    ):
        words = [word.replace(SERVER, server.address) for word in command.text]
        program = [sys.executable, "-m", "grpc_steady_tools.cli", *words]
        done = subprocess.run(program, cwd=ROOT, capture_output=True, text=True, timeout=50)
        assert done.returncode in (0, *FAILED_CALL), done.stderr
        assert ": OK in " in done.stdout + done.stderr or '"OK"' in done.stdout or "failure" in str(words), (
            done.stdout
        )
