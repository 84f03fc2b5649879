"""The config file beats the code, and its edits reach live channels."""

import gc
import logging
import os
import subprocess
import sys
import threading
import uuid
import weakref

import grpc
import pytest

import grpc_steady
from grpc_slow.testing import async_wait_for, wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from grpc_steady import Method, Policy
from grpc_steady._process import channels
from grpc_steady._process.config_watch import ConfigWatch
from tests.process.calls import get

WRITES_ARE_REPEATED = 'targets."*".methods."slow.v1.Slow/Post".idempotent = true'


def refresh(seconds):
    return f'targets."*".dns_refresh = {seconds}\n'


def wait_for_refresh(channel, seconds):
    wait_for(lambda: channel.snapshot().policy.dns_refresh == seconds)


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]


def test_the_file_beats_the_code_which_beats_the_options(config):
    config.write_text('[targets."orders:*"]\ndns_refresh = 10\nmethods."*".default_timeout = 7')
    policy = Policy(
        dns_refresh=1, idle_timeout=2, methods={"a.B/C": Method(default_timeout=1, idempotent=True)}
    )
    options = [("grpc.client_idle_timeout_ms", 9000), ("grpc.lb_policy_name", "round_robin")]
    with grpc_steady.insecure_channel("orders:1", options, policy=policy) as channel:
        in_force = channel.snapshot().policy
    assert (in_force.dns_refresh, in_force.idle_timeout, in_force.balance) == (10, 2, "round_robin")
    assert (in_force.for_method("a.B/C").default_timeout, in_force.for_method("a.B/C").idempotent) == (
        7,
        True,
    )


def test_an_edit_reaches_old_stubs_and_leaves_open_calls_alone(config, server):
    with grpc_steady.insecure_channel(server.address) as channel:
        stub = slow_pb2_grpc.SlowStub(channel)
        request = slow_pb2.PostRequest(failure={"fail_first": 1})
        open_call = stub.Get.future(slow_pb2.GetRequest(delay={"seconds": 3600}))
        assert stub.Post.future(request, timeout=10).code() is grpc.StatusCode.UNAVAILABLE
        config.write_text(WRITES_ARE_REPEATED + '\ntargets."*".methods."*/Get".max_timeout = "1ms"')
        wait_for(lambda: channel.snapshot().policy.methods)
        assert stub.Post(request, timeout=10).attempt == 2
        config.write_text("")
        wait_for(lambda: not channel.snapshot().policy.methods)
        assert stub.Post.future(request, timeout=10).code() is grpc.StatusCode.UNAVAILABLE
        assert open_call.cancel()


async def test_an_edit_reaches_an_aio_channel(config, server):
    async with grpc_steady.aio.insecure_channel(server.address) as channel:
        stub = slow_pb2_grpc.SlowStub(channel)
        await get(channel)
        config.write_text(WRITES_ARE_REPEATED + '\ntargets."*".connections_per_address = 3')
        await async_wait_for(lambda: channel.snapshot().policy.methods)
        assert (await stub.Post(slow_pb2.PostRequest(failure={"fail_first": 1}), timeout=10)).attempt == 2
        await async_wait_for(lambda: len(channel.snapshot().connections) == 3)


def test_a_configmaps_symlink_swap_is_an_edit(tmp_path, monkeypatch):
    def publish(seconds):
        (tmp_path / f"v{seconds}").mkdir()
        (tmp_path / f"v{seconds}/steady.toml").write_text(refresh(seconds))
        os.utime(tmp_path / f"v{seconds}/steady.toml", (0, 0))
        (tmp_path / "next").symlink_to(f"v{seconds}")
        (tmp_path / "next").replace(tmp_path / "..data")

    publish(1)
    (tmp_path / "steady.toml").symlink_to("..data/steady.toml")
    monkeypatch.chdir(tmp_path)
    with grpc_steady.insecure_channel("orders:1") as channel:
        grpc_steady.install(config="steady.toml")
        assert channel.snapshot().policy.dns_refresh == 1
        monkeypatch.chdir("/")
        publish(2)
        wait_for_refresh(channel, 2)
        grpc_steady.uninstall()
        assert channel.snapshot().policy == Policy()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (
            lambda path: path.write_text(refresh('"soon"')),
            "targets.\"*\".dns_refresh: 'soon' is not a duration",
        ),
        (lambda path: path.write_text("\n[targets"), "not TOML"),
        (lambda path: path.unlink(), "No such file"),
    ],
    ids=["value", "syntax", "deleted"],
)
def test_a_broken_edit_keeps_the_last_good_settings_and_is_logged_once(config, caplog, spoil, cause):
    config.write_text(refresh(1))
    with grpc_steady.insecure_channel("orders:1") as channel:
        spoil(config)
        wait_for(lambda: errors(caplog))
        with grpc_steady.insecure_channel("orders:2") as later:
            assert channel.snapshot().policy.dns_refresh == later.snapshot().policy.dns_refresh == 1
        config.write_text(refresh(2))
        wait_for_refresh(channel, 2)
    [error] = errors(caplog)
    assert str(config) in error
    assert cause in error


def test_a_file_that_is_still_being_written_is_not_in_force(config):
    applied = []
    watch = ConfigWatch(applied.append, lambda: False)
    watch.current()
    for text in (refresh(1), refresh(1) + 'targets."*".zone = "a"'):
        config.write_text(text)
        watch._look()
    watch._look()
    assert [each.policy("orders").given() for each in applied] == [{}, {"dns_refresh": 1, "zone": "a"}]


def test_a_broken_file_at_the_start_is_an_error(config):
    config.write_text(refresh(-1))
    for start in (grpc_steady.install, lambda: grpc_steady.insecure_channel("orders:1")):
        with pytest.raises(ValueError, match=r"steady\.toml.*dns_refresh"):
            start()


def test_disabling_a_live_channel_stops_its_retries(config, server):
    with grpc_steady.insecure_channel(server.address) as channel:
        assert get(channel, failure={"fail_first": 1}).attempt == 2
        config.write_text('targets."127.*".enabled = false')
        wait_for(lambda: channel.snapshot().policy != Policy())
        with pytest.raises(grpc.RpcError, match="attempt 1"):
            get(channel, failure={"fail_first": 1})


def test_the_watch_keeps_no_channel_alive(config):
    class Client:
        def __init__(self):
            self.channel = grpc_steady.insecure_channel("forgotten:1", on_event=self.note)

        def note(self, event):
            pass

    client = weakref.ref(Client())
    wait_for(lambda: gc.collect() is not None and client() is None)


def run(program, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=50
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


FORKING = """
import os, pathlib, grpc_steady
from grpc_slow.testing import wait_for
from grpc_steady._process import config_watch
config_watch.PERIOD = 0.02
channel = grpc_steady.insecure_channel("orders:1")
if os.fork() == 0:
    pathlib.Path(os.environ["GRPC_STEADY_CONFIG"]).write_text('targets."*".zone = "b"')
    print(wait_for(lambda: channel.snapshot().policy.zone), flush=True)
    os._exit(0)
os.wait()
"""


def test_a_forked_child_follows_edits_too(config):
    assert run(FORKING) == "b\n"


TRACING = """
import os, pathlib, sys, grpc_steady
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from grpc_slow.testing import wait_for
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc
from grpc_steady._process import config_watch
from grpc_steady.otel import OpenTelemetry
config_watch.PERIOD = 0.02
spans, provider, events = InMemorySpanExporter(), TracerProvider(), []
provider.add_span_processor(export.SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)
hooks = None, events.append, OpenTelemetry()
channels = [grpc_steady.insecure_channel(sys.argv[1], on_event=hook) for hook in hooks]
stubs = [slow_pb2_grpc.SlowStub(channel) for channel in channels]
for zone, telemetry in ("a", "true"), ("b", "false"), ("c", "{ backend_addresses = true }"):
    text = f'opentelemetry = {telemetry}\\ntargets."*".zone = "{zone}"'
    pathlib.Path(os.environ["GRPC_STEADY_CONFIG"]).write_text(text)
    wait_for(lambda: all(channel.snapshot().policy.zone == zone for channel in channels))
    for stub in stubs:
        spans.clear()
        stub.Get(slow_pb2.GetRequest(), timeout=10)
        print(sum(span.parent is None for span in spans.get_finished_spans()), end="")
    print(end=" ")
print(sum(isinstance(event, grpc_steady.events.CallEnd) for event in events))
"""


def test_the_file_turns_opentelemetry_on_and_off_beside_the_programs_hook(config, server):
    assert run(TRACING, server.address) == "111 001 111 3\n"


@pytest.mark.parametrize("occasion", ["an option", "a broken edit", "a good edit"])
def test_a_log_handler_may_wait_for_a_thread_that_makes_a_channel(config, caplog, occasion):
    """As it does when two threads log at once, and the handler opens its client on first use."""
    made = []

    class Shipping(logging.Handler):
        def emit(self, record):
            other = threading.Thread(target=lambda: grpc_steady.insecure_channel("logs:1").close())
            other.start()
            other.join(5)
            made.append(not other.is_alive())

    caplog.set_level(logging.INFO, "grpc_steady")
    options = [(f"grpc.dns_{uuid.uuid4().hex}", 1)] if occasion == "an option" else []
    logging.getLogger("grpc_steady").addHandler(handler := Shipping())
    try:
        with grpc_steady.insecure_channel("orders:1", options):
            if occasion != "an option":
                config.write_text(refresh(5) if occasion == "a good edit" else "[")
            assert wait_for(lambda: made)[0]
    finally:
        logging.getLogger("grpc_steady").removeHandler(handler)


def test_an_edit_that_comes_while_a_channel_is_being_made_reaches_it(config, monkeypatch):
    assemble = channels.assemble

    def edit_first(*arguments):
        config.write_text(refresh(7))
        wait_for(lambda: channels.config_watch.current().sections)
        return assemble(*arguments)

    monkeypatch.setattr(channels, "assemble", edit_first)
    with grpc_steady.insecure_channel("orders:1") as channel:
        assert channel.snapshot().policy.dns_refresh == 7
