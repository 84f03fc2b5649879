"""Bad input is one line that names the cause, before any server is asked."""

import subprocess
import sys

import pytest

from tests.tools.cli.running import is_safe_for_a_terminal, run
from tests.tools.probe import peers

CALL = ("call", "127.0.0.1:1", "a.B/C")
PROBE = ("probe", "127.0.0.1:1")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peers.CA.cert_pem.write_to_path("ca.pem")
    peers.CA.issue_cert("other").private_key_pem.write_to_path("other.key")
    (tmp_path / "misspelt.json").write_text('{"methodConfigs": []}')
    (tmp_path / "binary").write_bytes(b"{\xff\xfe}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "choose a command"),
        (("call", "127.0.0.1:1"), "METHOD"),
        (("call", "http://orders", "a.B/C"), "write host:port"),
        (("call", "127.0.0.1:1", "list"), "pkg.Service/Method"),
        (("probe", "xds:///orders"), "only grpcio can resolve"),
        ((*PROBE, "--watch", "soon\x1b"), "--watch: 'soon\\x1b' is not a duration"),
        ((*PROBE, "--timeout", "0"), "--timeout/--connect-timeout/--max-time: must be at least 1ms"),
        ((*PROBE, "--watch", "999h"), "limit of 7 days"),
        ((*CALL, "--count", "0"), "whole number from 1"),
        ((*CALL, "--count", "2", "--forever"), "not allowed with"),
        ((*CALL, "--interval", "1s"), "need --count"),
        ((*CALL, "-d", "{}", "-d", "{}"), "need --count"),
        ((*CALL, "-d", "{'a': 1}"), "-d is not JSON: Expecting property name"),
        ((*CALL, "-d", '{"a": 1, "a": 2}'), "'a' twice"),
        ((*CALL, "-d", "[" * 100_000), "nested too deeply"),
        ((*CALL, "-d", "@missing.json"), "cannot read missing.json"),
        ((*CALL, "-d", "@binary"), "save it as UTF-8"),
        ((*CALL, "--service-config", "misspelt.json"), "did you mean methodConfig?"),
        ((*PROBE, "--service-config", "."), "cannot read ."),
        ((*CALL, "--connections-per-address", "9"), "max_connections_per_address"),
        ((*CALL, "-insecure"), "use --cacert"),
        ((*CALL, "--plaintext", "--cacert", "ca.pem"), "cannot go with"),
        ((*CALL, "--cacert", "missing.pem"), "--cacert: missing.pem is not a file"),
        ((*PROBE, "--cacert", "other.key"), "holds no PEM certificate"),
        ((*CALL, "--cert", "ca.pem"), "together"),
        ((*CALL, "--cert", "ca.pem", "--key", "other.key"), "not the unencrypted PEM key of ca.pem"),
        ((*PROBE, "--authority", "a b"), "--authority: 'a b' is not a host name"),
        ((*CALL, "-H", "Bearer secret"), "-H takes 'name: value'"),
        ((*CALL, "-H", "a: secret\r\nb: c"), "printable ASCII"),
        ((*CALL, "-H", "grpc-timeout: 1S"), "sets grpc-timeout itself"),
        ((*CALL, "-H", "a-bin: secret!"), "base64"),
    ],
)
def test_bad_input(words, message):
    result = run(*words)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert result.err.count("\n") == 1
    assert is_safe_for_a_terminal(result.err)
    assert "secret" not in result.err


def test_a_file_given_without_the_at_sign_gets_the_cure():
    assert "-d @misspelt.json" in run(*CALL, "-d", "misspelt.json").err


def test_a_scheme_whose_extra_is_missing_says_what_to_install():
    program = (
        "import sys; sys.modules['zeroconf'] = None; from grpc_steady_tools.cli.main import main;"
        "sys.exit(main(['probe', 'mdns:///orders']))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "[mdns]" in done.stderr) == (2, 1, True)


def test_version():
    assert run("--version").out.startswith("grpc-steady 0.")


def test_help_loads_nothing_heavy():
    program = (
        "import atexit, sys; from grpc_steady_tools.cli.main import main;"
        "heavy = {'h2', 'cryptography', 'dns', 'google.protobuf'};"
        "atexit.register(lambda: print('loaded:', heavy & set(sys.modules)));"
        "main(['call', '-help'])"
    )
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "--plaintext" in out
    assert out.endswith("loaded: set()\n")
