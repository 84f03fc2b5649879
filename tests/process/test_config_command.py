"""`grpc-steady config`."""

import pytest

from grpc_steady_tools.cli.main import main
from tests.policy.test_config_file import MEANING, PATTERNS, VERSION_1, parse


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    def command(text, *words):
        (tmp_path / "steady.toml").write_text(text)
        code = main(["config", str(tmp_path / "steady.toml"), *words])
        return code, *capsys.readouterr()

    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")
    return command


@pytest.mark.parametrize("words", [[], ["orders:1"], ["orders:1", "a.B/C"], ["orders:1", "a.B.C"]])
def test_what_it_prints_is_a_file_that_means_the_same(command, words):
    code, printed, _ = command(VERSION_1, *words)
    assert (code, parse(printed).policy("orders:1")) == (0, MEANING)


def test_each_setting_comes_with_its_source(command):
    _, printed, _ = command(PATTERNS, "dns:///orders:50051", "/shop.Orders/Charge")
    assert {" ".join(line.split()) for line in printed.splitlines()} >= {
        'enabled = true # targets."orders*"',
        'zone = "exact" # targets."orders:50051"',
        'dns_refresh = "1s" # targets."*"',
        'balance = "fastest" # default',
        'idempotent = false # targets."*".methods."shop.Orders/Charge"',
        'default_timeout = "3s" # targets."orders:50051".methods."*"',
        "hedge = false # default",
    }


@pytest.mark.parametrize(
    ("text", "words", "named"),
    [
        ('targets."*".zone = 1', [], "Policy.zone"),
        ("", ["a:1", "Get"], "METHOD"),
        ("", ["a:1", "a/*"], "METHOD"),
    ],
)
def test_a_mistake_exits_with_2(command, text, words, named):
    code, printed, complaint = command(text, *words)
    assert (code, printed) == (2, "")
    assert named in complaint
