"""`grpc-steady call` against grpc-slow."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from grpc_steady import Heartbeat
from grpc_steady_tools.cli.arguments import parse_arguments
from grpc_steady_tools.cli.call_policy import channel_policy
from tests.tools.cli.running import is_safe_for_a_terminal, process, read_until, run

FAIL_ONCE = '{"failure": {"fail_first": 1}}'


@pytest.fixture
def slow(server):
    return server.address


@pytest.fixture
def call(slow):
    return lambda method, *flags: run("call", slow, f"slow.v1.Slow/{method}", "--plaintext", "--json", *flags)


def test_one_call_with_grpcurls_spelling(slow):
    result = run("call", "-plaintext", "-d", '{"id": "Олена"}', "-max-time=20", slow, "slow.v1.Slow.Get")
    assert (result.code, result.json["id"]) == (0, "Олена")
    assert '"id": "Олена"' in result.out
    assert f"backend {slow}, connection age" in result.err
    assert "summary: 1 call (OK x1), 1 attempt" in result.err


@pytest.mark.parametrize(
    ("method", "flags", "responses"),
    [
        ("Download", ("-d", '{"count": 3}', "-v"), 3),
        ("Get", ("-n", 2, "--interval=0", "--responses", "-d", FAIL_ONCE), 2),
        ("Get", ("-d", '{"failure": {"status": "NOT_FOUND"}}'), 0),
    ],
)
def test_stdout_holds_only_the_responses(slow, method, flags, responses):
    result = run("call", "-plaintext", slow, f"slow.v1.Slow/{method}", *flags)
    assert len(json.loads("[" + result.out.replace("}\n{", "},{") + "]")) == responses
    assert "summary" in result.err


def test_there_is_no_deadline_unless_one_is_given(call):
    assert "deadlineLeft" not in call("Get").lines("response")[0]["message"]
    assert "deadlineLeft" in call("Get", "--max-time=9s").lines("response")[0]["message"]


@pytest.mark.parametrize(("flags", "heartbeat"), [((), None), (("--heartbeat",), Heartbeat())])
def test_heartbeats_are_only_on_request(flags, heartbeat):
    assert channel_policy(parse_arguments(["call", "orders:1", "a.B/C", *flags])).heartbeat == heartbeat


@pytest.mark.parametrize(
    ("method", "data", "field", "expected"),
    [
        ("Get", '{"id": "a"}', "id", ["a"]),
        ("Download", '{"count": 4, "start": 1}', "number", [1, 2, 3]),
        ("Upload", "{}{} \n {}", "received", [3]),
        ("Chat", "{} {}", "received", [1, 2]),
    ],
)
def test_all_four_kinds(call, slow, method, data, field, expected):
    result = call(method, "-d", data)
    assert [line["message"][field] for line in result.lines("response")] == expected
    [line] = result.lines("call")
    assert (line["status"], line["backend"], line["attempts"], line["responses"]) == (
        "OK",
        slow,
        1,
        len(expected),
    )
    assert line["connection_age"] >= 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(call, tmp_path, encoding):
    request, config = tmp_path / "request.json", tmp_path / "config.json"
    request.write_text('{\n"id": "é"\n}\n', encoding, newline="\r\n")
    config.write_text('{\n"loadBalancingPolicy": "round_robin"\n}\n', encoding, newline="\r\n")
    assert (
        call("Get", "-d", f"@{request}", "--service-config", config).lines("response")[0]["message"]["id"]
        == "é"
    )


def test_durations_and_enums_as_people_type_them(call):
    [line] = call("Get", "-d", '{"delay": "50ms", "failure": {"status": "not_found"}}').lines("call")
    assert line["status"] == "NOT_FOUND"
    assert line["duration"] >= 0.05


def test_repeated_calls_take_each_request_in_turn_and_go_on_after_a_failure(call, slow):
    missing = '{"failure": {"status": "NOT_FOUND"}}'
    result = call("Get", "-n", 4, "--interval", 0, "-d", "{}", "-d", missing, "-d", FAIL_ONCE)
    outcomes = [(line["status"], line["attempts"]) for line in result.lines("call")]
    assert outcomes == [("OK", 1), ("NOT_FOUND", 1), ("OK", 2), ("OK", 1)]
    assert [line["event"] for line in result.lines("event")].count("Retrying") == 1
    [summary] = result.lines("summary")
    assert (summary["statuses"], summary["backends"]) == ({"OK": 3, "NOT_FOUND": 1}, {slow: 4})
    assert (summary["attempts"], result.code, result.lines("response")) == (5, 64 + 5, [])


def test_concurrent_calls_keep_their_own_figures(call):
    result = call(
        "Get", "-n", 6, "--concurrency", 9, "--interval", "1h", "-d", '{"delay": "0.1s"}', "-d", FAIL_ONCE
    )
    assert {line["call"]: line["attempts"] for line in result.lines("call")} == {
        1: 1,
        2: 2,
        3: 1,
        4: 2,
        5: 1,
        6: 2,
    }


def test_duration_and_interval_bound_the_calls(call):
    assert 1 <= call("Get", "--duration", "250ms", "--interval", "100ms").lines("summary")[0]["calls"] <= 3


def test_a_write_is_retried_only_when_that_is_asked_for(call, tmp_path):
    retry = {
        "maxAttempts": 2,
        "initialBackoff": "0.001s",
        "maxBackoff": "0.001s",
        "backoffMultiplier": 1,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    config = tmp_path / "config.json"
    config.write_text(
        json.dumps({"methodConfig": [{"name": [{"service": "slow.v1.Slow"}], "retryPolicy": retry}]})
    )

    def attempts(*flags):
        return call("Post", "-d", '{"failure": {"fail_first": 2}}', *flags).lines("call")[0]["attempts"]

    assert attempts() == 1
    assert attempts("--idempotent") == 3
    assert attempts("--service-config", config) == 2
    assert attempts("--service-config", config, "--max-attempts", 3) == 3


@pytest.mark.parametrize(
    ("method", "flags", "status", "attempts"),
    [
        ("Get", ("-d", '{"delay": "9s"}', "--max-time", "300ms"), "DEADLINE_EXCEEDED", 1),
        ("Get", ("-d", '{"size": 2000}', "--max-msg-sz", 1000), "RESOURCE_EXHAUSTED", 1),
        (
            "Download",
            ("-d", '{"count": 2, "pace": {"stall_after": 1}}', "--message-timeout", "300ms"),
            "DEADLINE_EXCEEDED",
            1,
        ),
    ],
)
def test_method_flags(call, method, flags, status, attempts):
    [line] = call(method, *flags).lines("call")
    assert (line["status"], line["attempts"]) == (status, attempts)
    assert line["cure"]


@pytest.mark.parametrize(
    "flags", [("--attempt-timeout", "20ms", "--max-attempts", 2), ("--hedge-delay", "20ms")]
)
def test_a_slow_call_gets_a_second_attempt(call, flags):
    [line] = call("Get", "-d", '{"delay": "0.3s"}', "--connections-per-address", 2, *flags).lines("call")
    assert (line["status"], line["attempts"]) == ("OK", 2)


def test_channel_flags_reach_the_channel(call):
    result = call("Get", "-n", 4, "--interval", "50ms", "--connection-lifetime", "40ms", "-v")
    assert "lifetime" in [line.get("reason") for line in result.lines("event")]
    assert [line["event"] for line in result.lines("event")].count("Attempt") == 4


@pytest.mark.parametrize(
    ("method", "flags", "message"),
    [
        ("get", (), "no method get; it has Get,"),
        ("Get", ("-d", '{"dealy": "1s"}'), 'no field named "dealy"'),
        ("Get", ("-d", '{"delay": 2}'), "GetRequest.delay needs a unit"),
        ("Get", ("-d", '{"delay": "soon"}'), "not a duration"),
        ("Get", ("-d", '{"payload": "hi there!"}'), "GetRequest.payload holds bytes"),
        ("Get", ("-d", '{"failure": []}'), "GetRequest.failure must be a JSON object"),
        ("Get", ("-d", "{} {}"), "2 messages, but Get takes one"),
        ("Get", ("-d", ""), "-d is empty"),
        ("Upload", ("-d", "[]"), "must be a JSON object"),
        ("Post", ("--hedge",), "add --idempotent"),
        ("Post", ("--max-attempts", 2), "add --idempotent"),
        ("Download", ("--hedge",), "for unary calls"),
        ("Get", ("--message-timeout", "1s"), "for response streams"),
    ],
)
def test_input_that_does_not_fit_the_method(call, method, flags, message):
    result = call(method, *flags)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_an_unknown_service_is_answered_with_those_there_are(slow):
    assert (
        "no service slow.Slow; it has slow.v1.Slow," in run("call", "-plaintext", slow, "slow.Slow/Get").err
    )


@pytest.mark.parametrize("output", [(), ("--json",)])
def test_control_characters_never_reach_the_terminal(slow, output):
    hostile = "\x1b[2J\x7f\x9b\u202e"
    requests = [{"id": hostile}, {"failure": {"status": "INTERNAL", "details": hostile}}]
    flags = [word for request in requests for word in ("-d", json.dumps(request))]
    result = run(
        "call", "-plaintext", slow, "slow.v1.Slow/Get", "-n2", "--interval=0", "--responses", *flags, *output
    )
    assert (result.out + result.err).count("[2J") == 2
    assert is_safe_for_a_terminal(result.out + result.err)


@pytest.mark.parametrize(
    ("stop", "flag", "code"), [(signal.SIGTERM, "--forever", 0), (signal.SIGINT, "--count=9", 130)]
)
def test_a_signal_ends_the_run_with_a_summary(slow, stop, flag, code):
    requests = ("-d", "@", "-d", '{"delay": "50s"}')
    with process("call", "-plaintext", slow, "slow.v1.Slow/Get", flag, "--interval=0", *requests) as calling:
        calling.stdin.write("{}")
        calling.stdin.close()
        read_until(calling.stdout, "call 1: OK")  # so each line is flushed
        calling.send_signal(stop)
        assert "summary: 1 call (OK x1)" in calling.stdout.read()
        assert (calling.wait(), calling.stderr.read()) == (code, "")


def test_the_log_shows_a_dns_change_and_a_goaway(kit):
    cluster = kit.cluster(1, in_process=True, max_connection_age=0.3)
    flags = ("-plaintext", "--forever", "--interval=20ms", "--dns-refresh=50ms")
    with process("call", cluster.target, "slow.v1.Slow/Get", *flags) as calling:
        read_until(calling.stdout, "GOAWAY")
        added = cluster.add()
        cluster.publish(added)
        read_until(calling.stdout, f"look-up changed: +{added.address}")
        assert "OK" in read_until(calling.stdout, f"backend {added.address}")


def test_a_closed_pipe_ends_the_run_quietly(slow):
    with process("call", "-plaintext", slow, "slow.v1.Slow/Get", "--forever", "--interval=0") as calling:
        read_until(calling.stdout, "call 1")
        calling.stdout.close()
        assert (calling.wait(), calling.stderr.read()) == (141, "")


def test_max_time_bounds_the_wait_for_reflection():
    class Refusing(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.stream_stream_rpc_method_handler(refuse)

    def refuse(requests, context):
        allowed.append(context.time_remaining())
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "no")

    allowed = []
    with ThreadPoolExecutor(1) as workers:
        server = grpc.server(workers, [Refusing()])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        run("call", f"127.0.0.1:{port}", "a.B/C", "--plaintext", "--max-time=5s")
        server.stop(None).wait()
    assert 0 < max(allowed) < 6
