"""`grpc-steady run`, with programs that know only grpcio."""

import os
import signal
import socket
import subprocess
import sys
import venv
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import grpc
import pytest

from grpc_slow.testing import wait_for

RUN = [sys.executable, "-m", "grpc_steady_tools.cli", "run"]
PYTHON = [sys.executable, "-c"]
KIND = "import grpc; print(type(grpc.insecure_channel('a:1')).__module__.partition('.')[0])"


def run(*words, cwd=None, **environment):
    return subprocess.run(
        [*RUN, *words], env=os.environ | environment, cwd=cwd, capture_output=True, text=True, timeout=50
    )


def output(*words, **environment):
    done = run(*words, **environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


CALLER = """
import sys, grpc
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
stub = slow_pb2_grpc.SlowStub(grpc.insecure_channel(sys.argv[1]))
for line in sys.stdin:
    print(stub.Get(slow_pb2.GetRequest(), timeout=10).server, flush=True)
"""


def test_a_program_follows_a_dns_change_and_with_the_switch_off_does_not(kit, tmp_path):
    cluster = kit.cluster(1, in_process=True)
    (tmp_path / "steady.toml").write_text('targets."slow.test:*".dns_refresh = "50ms"')

    def start(switch):
        command = [*RUN, "--config", "steady.toml", "--", *PYTHON, CALLER, cluster.target]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"GRPC_STEADY": switch}, **pipes)

    def answer(program):
        print(file=program.stdin, flush=True)
        return program.stdout.readline().strip()

    with start("on") as steady, start("off") as plain:
        assert answer(steady) == answer(plain) == cluster[0].name
        cluster.publish(moved := cluster.add(listed=False))
        wait_for(lambda: answer(steady) == moved.name, 30)
        assert answer(plain) == cluster[0].name


def test_it_becomes_the_program():
    with subprocess.Popen([*RUN, "sh", "-c", "echo $$; exec sleep 60"], stdout=subprocess.PIPE) as program:
        assert int(program.stdout.readline()) == program.pid
        program.send_signal(signal.SIGPIPE)
        assert program.wait(20) == -signal.SIGPIPE
    done = run("sh", "-c", 'echo "$@"; exit 7', "sh", "--config", "-h", "--")
    assert (done.returncode, done.stdout) == (7, "--config -h --\n")


def test_children_are_reached_in_another_directory_too(tmp_path):
    (tmp_path / "steady.toml").write_text('targets."*".zone = "here"')
    child = "from grpc.aio import insecure_channel; print(insecure_channel('a:1').snapshot().policy.zone)"
    parent = f"import subprocess; subprocess.run({[*PYTHON, child]}, cwd='/')"
    assert output("--config=steady.toml", *PYTHON, parent, cwd=tmp_path) == "here"


def test_nothing_is_imported_until_a_channel_is_made():
    listing = "import sys; print(*sorted(sys.modules))"
    plain = subprocess.run([*PYTHON, listing], capture_output=True, text=True).stdout.split()
    assert set(output(*PYTHON, listing).split()) - set(plain) <= {"sitecustomize"}
    assert "grpc_steady" not in output(*PYTHON, f"import grpc; {listing}")


@pytest.mark.parametrize(
    ("before", "kind"),
    [
        ("import grpc_steady", "grpc_steady"),
        ("import importlib.util; importlib.util.find_spec('grpc')", "grpc_steady"),
        ("import grpc_steady; grpc_steady.uninstall()", "grpc"),
        ("import grpc_steady; grpc_steady.install('other:*')", "grpc"),
    ],
)
def test_what_the_program_does_first_is_respected(before, kind):
    assert output(*PYTHON, f"{before}; {KIND}") == kind


def test_the_first_channel_may_race_with_a_thread_that_imports_the_package():
    program = f"""
import sys, threading
other = threading.Thread(target=lambda: print(__import__("grpc_steady").install.__name__))
def let_it_in(event, arguments):
    if event == "import" and arguments[0] == "grpc_steady" and other.ident is None:
        other.start()
        other.join(1)  # it ends, unless it waits for us
sys.addaudithook(let_it_in)
{KIND}
other.join()
"""
    done = run(*PYTHON, program)
    assert (sorted(done.stdout.split()), done.stderr) == (["grpc_steady", "install"], "")


def test_an_existing_sitecustomize_runs_too(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import grpc\nMINE = 'mine'")
    program = f"import sitecustomize; print(sitecustomize.MINE); {KIND}"
    assert output(*RUN, *PYTHON, program, PYTHONPATH=str(tmp_path)).split() == ["mine", "grpc_steady"]


def test_under_opentelemetry_instrument():
    program = (
        "import grpc, grpc_steady; c = grpc.insecure_channel('a:1'); print(len(grpc_steady.snapshots()), c)"
    )
    exporters = {f"OTEL_{kind}_EXPORTER": "none" for kind in ("TRACES", "METRICS", "LOGS")}
    done = run(Path(sys.executable).with_name("opentelemetry-instrument"), *PYTHON, program, **exporters)
    assert done.stdout.startswith("1 <opentelemetry"), done


def test_a_python_without_the_package_says_so_and_runs(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    packages = str(Path(grpc.__file__).parents[1])
    (tmp_path / "only").mkdir()
    for name in ("grpc", "typing_extensions.py"):
        (tmp_path / "only" / name).symlink_to(Path(packages, name))
    done = run(tmp_path / "bare/bin/python", "-c", KIND, PYTHONPATH=str(tmp_path / "only"))
    assert (done.returncode, done.stdout) == (0, "grpc\n")
    assert done.stderr.count(f"not installed in {tmp_path}/bare/bin/python") == 1


def test_a_python_without_grpcio_is_told_nothing(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    done = run(tmp_path / "bare/bin/python", "-c", "import importlib.util as u; print(u.find_spec('grpc'))")
    assert (done.stdout, done.stderr) == ("None\n", "")


def test_checking_the_file_does_not_load_the_channel(tmp_path):
    (tmp_path / "steady.toml").write_text('targets."*".zone = "a"')
    imports = run("--config", tmp_path / "steady.toml", "true", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "grpc_steady._policy.config_file" in imports
    assert "grpc_steady._channel" not in imports


@pytest.mark.parametrize("damage", ["echo [ > steady.toml", "rm steady.toml"])
def test_a_worker_that_starts_after_a_broken_edit_has_the_first_settings_until_it_is_mended(tmp_path, damage):
    (tmp_path / "steady.toml").write_text('targets."*".zone = "zürich"', encoding="utf-8")
    worker = """
import grpc, logging.handlers, pathlib, queue
from grpc_slow.testing import wait_for
logging.getLogger().addHandler(logging.handlers.QueueHandler(logged := queue.Queue()))
channel = grpc.insecure_channel("a:1")
assert "last good settings" in logged.get(timeout=10).getMessage()
print(ascii(channel.snapshot().policy.zone))
pathlib.Path("steady.toml").write_text('targets."*".zone = "b"')
wait_for(lambda: channel.snapshot().policy.zone == "b")
"""
    shell = ["sh", "-c", f'{damage}; exec "$@"', "sh"]
    assert output("--config=steady.toml", *shell, *PYTHON, worker, cwd=tmp_path) == ascii("zürich")


def test_another_file_that_the_program_names_must_still_be_good(tmp_path):
    (tmp_path / "steady.toml").write_text("")
    program = "import grpc_steady; grpc_steady.install(config='other.toml')"
    assert "other.toml: No such file" in run("--config=steady.toml", *PYTHON, program, cwd=tmp_path).stderr


def test_the_largest_file_does_not_overflow_the_environment(tmp_path):
    (tmp_path / "steady.toml").write_text("#" * 2**20)
    assert output("--config", tmp_path / "steady.toml", "echo", "ran") == "ran"


def test_a_broken_file_stops_the_start_unless_the_switch_is_off(tmp_path):
    (tmp_path / "steady.toml").write_text('targets."*".zone = 1')
    done = run("echo", "ran", GRPC_STEADY_CONFIG=str(tmp_path / "steady.toml"))
    assert (done.returncode, done.stdout) == (2, "")
    assert "Policy.zone" in done.stderr
    assert output("--config", tmp_path / "steady.toml", *PYTHON, KIND, GRPC_STEADY="off") == "grpc"


@pytest.mark.parametrize(
    ("words", "code", "named"),
    [
        ([], 2, "name the program"),
        (["--config"], 2, "needs a file"),
        (["--conf", "x", "true"], 2, "no flag '--conf'"),
        (["no-such-app.py"], 127, "put python before"),
        (["/"], 126, "Permission denied"),
    ],
)
def test_a_mistake_is_named(words, code, named):
    done = run(*words)
    assert done.returncode == code
    assert named in done.stderr


APPLICATION = """
import grpc
channel = grpc.insecure_channel("orders:1")
def app(environment, start_response):
    start_response("200 OK", [])
    return [channel.snapshot().policy.zone.encode()]
"""


def test_a_worker_that_gunicorn_forks_follows_an_edit(tmp_path):
    (tmp_path / "web.py").write_text(APPLICATION)
    (config := tmp_path / "steady.toml").write_text('targets."*".zone = "a"')
    with socket.create_server(("127.0.0.1", 0)) as listener:
        gunicorn = [sys.executable, "-m", "gunicorn", "--preload", "--no-control-socket", "web:app"]
        command = [*RUN, "--config", config, *gunicorn, f"--bind=fd://{listener.fileno()}"]

        def zone():
            with closing(HTTPConnection(*listener.getsockname(), timeout=30)) as connection:
                connection.request("GET", "/")
                return connection.getresponse().read()

        with subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            try:
                assert zone() == b"a"
                config.write_text('targets."*".zone = "b"')
                wait_for(lambda: zone() == b"b", 30)
            finally:
                server.terminate()
    assert server.returncode == 0
