"""The `grpc-lab` command. The scenarios that are run here expect nothing of the machine's speed."""

import json
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest

from grpc_lab import catalog
from grpc_lab.cli import main
from grpc_lab.figures import FAILED
from grpc_slow.testing import wait_for


@pytest.fixture(autouse=True)
def no_envoy(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")
    monkeypatch.chdir(tmp_path)


def test_every_scenario_is_listed_explained_and_documented(capsys):
    assert main(["list"]) == 0
    listing = capsys.readouterr().out
    page = (Path(__file__).parents[2] / "docs" / "lab.md").read_text()
    for scenario in catalog.everything():
        assert scenario.why
        assert f"  {scenario.name} " in listing
        assert f"`{scenario.name}`" in page
    assert len(catalog.select(catalog.DEMO)) == len(catalog.DEMO)


def test_a_run_writes_json_and_markdown(capsys):
    assert (
        main(["run", "Encoding", "framing", "half_close", "encoding", "--json", "--markdown", "run.md"]) == 0
    )
    out, progress = capsys.readouterr()
    encoding, framing, _ = json.loads(out)["scenarios"]
    assert [row["figures"]["bytes"] for row in encoding["rows"]] == [41, 23, 23]
    statuses = [row["figures"]["status"] for row in framing["rows"] if "status" in row["figures"]]
    assert statuses == ["OK", "OK", "RESOURCE_EXHAUSTED"]
    assert "[2/3] framing" in progress
    assert "| protobuf | 23 |" in Path("run.md").read_text(encoding="utf-8")


def test_a_comparison_takes_its_load_from_the_flags(capsys):
    main(
        [
            "run",
            "all-failing",
            "--json",
            "--clients=grpcio, Steady-AIO",
            "--rate=40",
            "--duration=500ms",
            "--mix",
        ]
    )
    (scenario,) = json.loads(capsys.readouterr().out)["scenarios"]
    assert scenario["error"] is None
    assert scenario["workload"].items() >= {"rate": 40, "duration": 0.5, "mix": True}.items()
    plain, ours = (row["figures"]["attempts a call"] for row in scenario["rows"])
    assert plain <= 1 < ours


def test_a_missed_expectation_or_an_error_fails_the_run_but_not_the_rest(monkeypatch, capsys):
    def misses(lab):
        row = lab.row("ours")
        row[FAILED] = 1
        lab.expect([row], FAILED, equals=0)

    def breaks(lab):
        lab.kit.dns()
        raise OSError("no room")

    def compares(lab):
        assert len(lab.rivals()) == 4

    scenarios = [
        catalog.Scenario(run.__name__, "wire", "Title", "Why.", run) for run in (misses, breaks, compares)
    ]
    monkeypatch.setattr(catalog, "everything", lambda: scenarios)
    assert main(["run", "wire"]) == 1
    out = capsys.readouterr().out
    assert "FAILED ours: failed calls 1, expected 0" in out
    assert "FAILED OSError: no room" in out
    assert "skipped envoy-fitted: Envoy is not on PATH" in out
    assert out.endswith("FAILED: misses, breaks\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "names of scenarios or --all"),
        ("run stalls --all", "names of scenarios or --all"),
        ("run failovr", "did you mean failover?"),
        ("run stalls --latency soon", "'soon' is not a duration"),
        ("run stalls --latency 50", "'50' is not between 0.001s and 5s"),
        ("run stalls --rate nan", "'nan' is not between"),
        ("run stalls --backends 1000", "'1000' is not between 2 and 100"),
        ("run stalls --clients nginx", "no client 'nginx'"),
        ("run stalls --clients envoy", "not on PATH"),
        ("run stalls --envoy ./missing", "not a program"),
        ("run stalls failover --rate 5", "--rate does not apply to failover"),
        ("run harmless --workers 4", "--workers does not apply to harmless: it is for affinity, busy-fleet"),
        ("run harmless --cells warm", "harmless has no cell 'warm': choose from idle, "),
        ("run busy-fleet --clients haproxy", "HAProxy, which is not on PATH"),
        ("run busy-fleet --clients grpcio", "busy-fleet has no client 'grpcio'"),
        ("run stalls --markdown missing/run.md", "cannot write missing/run.md"),
        ("demo --markdown .", "cannot write ."),
        ("demo --charts /dev/null/charts", "cannot make the folder /dev/null/charts"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    out, error = capsys.readouterr()
    assert message in error
    assert not out


def test_a_report_without_its_extra_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--report", "report.html"])
    assert 'pip install ".[report]"' in capsys.readouterr().err


def test_sigterm_keeps_the_results_so_far_and_ends_a_frozen_server():
    command = [sys.executable, "-m", "grpc_lab", "run", "encoding", "keepalive", "stream-limit", "--json"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as lab:
        frozen = wait_for(lambda: [child for child in lab.children() if child.status() == "stopped"], 30)
        lab.send_signal(signal.SIGTERM)
        out, error = lab.communicate()
    run = json.loads(out)
    assert lab.returncode == 130
    assert "interrupted after 1 of 3" in error
    assert not run["passed"]
    assert [scenario["name"] for scenario in run["scenarios"]] == ["encoding"]
    assert not frozen[0].is_running()


def test_the_files_are_written_when_the_reader_of_the_text_has_left():
    command = [sys.executable, "-m", "grpc_lab", "run", "encoding", "--markdown", "figures.md"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as lab:
        lab.stdout.close()
        assert "Error" not in lab.stderr.read()
    assert lab.returncode == 0
    assert "protobuf" in Path("figures.md").read_text()


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"grpc-lab {version('grpc-steady')}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "grpc_lab", "list"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "grpc-lab: cannot write the output: No space left on device\n",
    )
