"""The config file is read as people save and type it, and each mistake is named with its place."""

import codecs
import dataclasses
import os
import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grpc_steady import Budget, Heartbeat, Hedge, Keepalive, Method, Policy, Retry, SizeLimits, Throttle
from grpc_steady._policy import config_file
from grpc_steady._policy.toml_values import kinds_of, quoted, written
from tests.docs.pages import blocks, place

# A file of version 1 as it stands. It must mean the same to every later release.
VERSION_1 = """\
version = 1
opentelemetry = { backend_addresses = true }

[targets."*"]
connection_lifetime = "5m"
idle_timeout = false
dns_refresh = "500ms"
connections_per_address = 2
max_connections_per_address = 4
max_addresses = false
connect_timeout = 3
outage_wait = 0.5
keepalive = { interval = "1m", timeout = "5s", without_calls = true }
heartbeat = true
health_service = ""
balance = "round_robin"
shuffle_addresses = true
zone = "eu-1a"
max_calls = "adaptive"
retry_budget = { max_tokens = 10, token_ratio = 0.5 }
hedge_budget = { ratio = 0.1, burst = 3 }
size_limits."a.B/*" = { request = 100, response = 200 }

[targets."*".methods."a.B/C"]
idempotent = true
default_timeout = "2s"
max_timeout = "3s"
attempt_timeout = "1s"
message_timeout = false
wait_for_ready = false
resume = false
affinity = "x-user"
hedge = { delay = "20ms", max_attempts = 3, non_fatal_codes = ["ABORTED"] }

[targets."*".methods."a.B/C".retry]
max_attempts = 6
codes = ["UNAVAILABLE", 8]
initial_backoff = "10ms"
max_backoff = "2s"
multiplier = 1.5
jitter = 0.1
non_idempotent = true
budgeted = false
"""
MEANING = Policy(
    connection_lifetime=300,
    idle_timeout=None,
    dns_refresh=0.5,
    connections_per_address=2,
    max_connections_per_address=4,
    max_addresses=None,
    connect_timeout=3,
    outage_wait=0.5,
    keepalive=Keepalive(interval=60, timeout=5, without_calls=True),
    heartbeat=Heartbeat(),
    health_service="",
    balance="round_robin",
    shuffle_addresses=True,
    zone="eu-1a",
    max_calls="adaptive",
    retry_budget=Throttle(max_tokens=10, token_ratio=0.5),
    hedge_budget=Budget(ratio=0.1, burst=3),
    size_limits={"a.B/*": SizeLimits(request=100, response=200)},
    methods={
        "a.B/C": Method(
            idempotent=True,
            default_timeout=2,
            max_timeout=3,
            attempt_timeout=1,
            message_timeout=None,
            wait_for_ready=False,
            resume=None,
            affinity="x-user",
            hedge=Hedge(delay=0.02, max_attempts=3, non_fatal_codes=["ABORTED"]),
            retry=Retry(
                max_attempts=6,
                codes=["UNAVAILABLE", "RESOURCE_EXHAUSTED"],
                initial_backoff=0.01,
                max_backoff=2,
                multiplier=1.5,
                jitter=0.1,
                non_idempotent=True,
                budgeted=False,
            ),
        )
    },
)


def parse(content):
    return config_file.parse("steady.toml", content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize(
    "content",
    [
        VERSION_1,
        VERSION_1.removeprefix("version = 1").rstrip(),
        codecs.BOM_UTF8 + VERSION_1.replace("\n", "\r\n").encode(),
        VERSION_1.replace("dns_refresh", "DNS-Refresh").replace("targets", "Targets"),
        VERSION_1.replace("500ms", "0.5 S")
        .replace("round_robin", "Round-Robin")
        .replace("ABORTED", "aborted"),
        VERSION_1.replace('"a.B/C"', '"/a.B/C"').replace("x-user", "X-User"),
        re.sub(r"= (true|false|[\d.]+)(?=[\s,])", r'= "\1"', VERSION_1),
    ],
    ids=["as it is", "no version", "Windows", "keys", "values", "names", "all quoted"],
)
def test_version_1(content):
    config = parse(content)
    assert config.policy("orders:1") == MEANING
    assert config.opentelemetry.backend_addresses


def test_the_sample_has_every_field():
    assert MEANING.given().keys() == {field.name for field in dataclasses.fields(Policy)}
    assert MEANING.methods["a.B/C"].given().keys() == {field.name for field in dataclasses.fields(Method)}


@pytest.mark.parametrize("policy", [MEANING, Policy(), Policy(dns_refresh=0.0123456)])
def test_what_is_written_reads_back(policy):
    assert parse(f'targets."*" = {written(policy)}').policy("orders") == policy


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.text())
def test_any_text_is_written_as_printable_toml(text):
    assert quoted(text).isprintable()
    assert tomllib.loads(f"key = {quoted(text)}") == {"key": text}


PATTERNS = """
[targets."orders:50051"]
zone = "exact"
methods."*" = { idempotent = true, default_timeout = 3 }
[targets."*"]
enabled = false
zone = "all"
dns_refresh = 1
methods."*" = { default_timeout = 1, max_timeout = 9 }
methods."shop.Orders/Charge".idempotent = false
[targets."orders*"]
enabled = true
zone = "wide"
"""


@pytest.mark.parametrize(
    ("target", "zone"),
    [
        ("orders:50051", "exact"),
        ("dns:///ORDERS:50051", "exact"),
        ("dns:orders:50051", "exact"),
        ("dns://127.0.0.1:53/orders:50051", "exact"),
        ("orders.shop:443", "wide"),
        ("unix:/run/orders", "all"),
    ],
)
def test_the_narrowest_target_wins_field_by_field(target, zone):
    config = parse(PATTERNS)
    assert config.enabled(target) is (zone != "all")
    assert (config.policy(target).zone, config.policy(target).dns_refresh) == (zone, 1)


def test_the_narrowest_method_wins_whatever_its_target():
    policy = parse(PATTERNS).policy("orders:50051")
    charge = policy.for_method("shop.Orders/Charge")
    assert (charge.idempotent, charge.default_timeout, charge.max_timeout) == (False, 3, 9)
    assert policy.for_method("shop.Orders/Get").idempotent


def under(text):
    return f'[targets."a:1"]\n{text}'


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("version = 2\nnovelty = 1", "reads version = 1, not 2"),
        ("version = true", "reads version = 1"),
        ('dns_refresh = "1s"', "the top level has no key 'dns_refresh'"),
        ("[target.a]", "did you mean targets?"),
        ("[[targets]]", "targets must be a table"),
        ("[targets.orders.shop]", "needs quotes"),
        ("\n[targets.*]", "line 2, column 10). Patterns need quotes"),
        ('[targets.""]', "matches nothing"),
        ('[targets."A:1"]\n[targets."dns:///a:1"]', "the same target"),
        ('opentelemetry = "on"', "opentelemetry must be a table"),
        (under("dns_refresh = 500ms"), 'as in "500ms"'),
        (under("dns_refesh = 1"), "did you mean dns_refresh?"),
        (under("zone = 'a'\nZone = 'b'"), "zone twice"),
        (under("default_timeout = 1"), 'methods."*"'),
        (under('enabled = "no"'), 'targets."a:1".enabled'),
        (under("dns_refresh = true"), "dns_refresh must be"),
        (under("dns_refresh = nan"), "dns_refresh"),
        (under("keepalive = 30"), 'targets."a:1".keepalive must be a table'),
        (under("retry_budget.max_tokens = 3"), "retry_budget needs token_ratio"),
        (under("methods.Get = {}"), "must look like"),
        (under('methods."*".retry.codes = ["DOWN"]'), 'targets."a:1".methods."*".retry: Retry.codes'),
        (under('methods."*".resume = "my.function"'), "resume"),
        (under('methods."a.B/C".hedge = {}'), "hedge needs idempotent = true"),
        (under('"\\u001b[2J" = 1'), r"\x1b[2J"),
        pytest.param(VERSION_1.encode("utf-16"), "line 1 is not UTF-8", id="UTF-16"),
        pytest.param("a = " + "[" * 100_000, "nested", id="deep"),
        pytest.param("a." * 100_000 + "a = 1", "nested", id="dotted"),
        ("version =\N{NO-BREAK SPACE}1", r"There is a '\xa0' there"),
        pytest.param("#" * 2_000_000, "limit", id="large"),
    ],
)
def test_a_mistake_is_named(content, named):
    with pytest.raises(ValueError, match=r"^config file steady\.toml: ") as caught:
        parse(content)
    assert named in str(caught.value)


JUNK = [
    "true",
    "false",
    "-1",
    "0",
    "1.5",
    "inf",
    '""',
    '"x"',
    '"1s"',
    "[]",
    "[[]]",
    "{}",
    "{ a = {} }",
    "2020-01-01",
]


@pytest.mark.parametrize(("table", "settings"), [("", Policy), ('methods."*".', Method)])
def test_junk_in_any_field_is_taken_or_refused_by_its_name(table, settings):
    for name in kinds_of(settings):
        for junk in JUNK:
            try:
                outcome = isinstance(parse(under(f"{table}{name} = {junk}")).policy("a:1"), Policy)
            except ValueError as error:
                outcome = name in str(error)
            assert outcome, (name, junk)


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        config_file.read_bytes(str(tmp_path / "pipe"))


@pytest.mark.parametrize("block", blocks("toml"), ids=place)
def test_the_docs_files_are_valid(block):
    assert parse(block.text) != config_file.Config()
