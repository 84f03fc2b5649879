"""Seeded options and service configs, each played on plain grpcio and on our channel against one server.

Every call must end with the same code, after the same number of runs.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import grpc
import pytest

import grpc_steady

METHODS = ["/a.B/C", "/a.B/D", "/x.Y/Z"]
NAMES = [{}, {"service": "a.B"}, {"service": "a.B", "method": "C"}, {"service": "x.Y", "method": ""}]
USELESS_NAMES = [
    {"service": "a.B", "method": "*"},
    {"service": "/a.B"},
    {"service": "a.B/C"},
    {"service": "*"},
]
TIMEOUT = 20

# For each key, values that grpcio takes, then values that it does not.
# grpcio can hang for good if a backoff rounds down to 0 ms, so none is that short.
RETRY_POLICY = {
    "maxAttempts": ([2, 3, "4", 5, 99], [1, 2.0, None]),
    "initialBackoff": (["0.003s", "0.0039s", " 0.003 s"], ["1ms", "0s", "0.0001s", 1]),
    "maxBackoff": (["0.003s", "0.004000000s"], ["-1s", ".5s"]),
    "backoffMultiplier": ([1, 1.5, "2", 1e9], [0, "much"]),
    "retryableStatusCodes": ([["UNAVAILABLE"], ["ABORTED", "UNAVAILABLE"], ["OK"]], [[], [14], ["aborted"]]),
    "perAttemptRecvTimeout": ([None, "0s", "junk"], []),
    "max_attempts": ([None, 5], []),
}
ENTRY = {
    "timeout": ([None, None, "300s", "5000s", "0s", "0.0001s"], ["5m", 5]),
    "waitForReady": ([None, True, False], ["true"]),
    "maxRequestMessageBytes": ([None, None, 500, "500"], [-1]),
    "maxResponseMessageBytes": ([None, None, None, 1], [1.5]),
    "Timeout": ([None, "100s"], []),
}
TOP = {
    "loadBalancingPolicy": ([None, "", "ROUND_ROBIN", "pick_first", "weighted_round_robin"], ["nearest"]),
    "connectionScaling": ([None, {}, *({"maxConnectionsPerSubchannel": n} for n in (0, 1, 999))], [1]),
    "healthCheckConfig": ([None, {}, {"serviceName": ""}], [{"serviceName": 1}]),
    "comment": ([None, "hello"], []),
}
THROTTLE = {
    "maxTokens": ([3, 4, "6", 5000], [0, 2.5]),
    "tokenRatio": ([0.1, 0.5, 1, 1.0, "2.0009"], [0, 1e-9]),
}
OPTIONS = {
    "grpc.enable_retries": [0, 1, 2, False, "0", 0.0],
    "grpc.max_send_message_length": [-1, 500, "500", 500.0],
    "grpc.keepalive_time_ms": [60_000, "1", 2**31 - 1],
    "grpc.keepalive_timeout_ms": [5000, 1.5],
    "grpc.client_idle_timeout_ms": [60_000, "0"],
    "grpc.initial_reconnect_backoff_ms": [0, -5],
    "grpc.lb_policy_name": ["", "round_robin", "ROUND_ROBIN", 1],
    "grpc.use_local_subchannel_pool": [0, 1],
}


def draw(random, table):
    chosen = {
        key: random.choice(bad if bad and random.random() < 0.02 else good)
        for key, (good, bad) in table.items()
    }
    return {key: value for key, value in chosen.items() if value is not None or random.random() < 0.3}


def draw_options(random, throttled):
    config = draw(random, TOP) | {"methodConfig": []}
    for name in random.sample(NAMES + USELESS_NAMES[:: random.randint(1, 4)], 3):
        entry = draw(random, ENTRY) | {"name": [name] if random.random() < 0.9 else []}
        entry[random.choice(["retryPolicy"] * 5 + ["retry_policy"])] = draw(random, RETRY_POLICY)
        config["methodConfig"].append(entry)
    if throttled:
        config["retryThrottling"] = draw(random, THROTTLE)
    keys = random.choices(list(OPTIONS), k=3)
    return [
        ("grpc.service_config", json.dumps(config)),
        *((key, random.choice(OPTIONS[key])) for key in keys),
    ]


def draw_calls(random):
    """Each has a method, a code to fail with, how often, and the size of its request."""
    return [
        (
            random.choice(METHODS),
            random.choice(["UNAVAILABLE", "UNAVAILABLE", "ABORTED"]),
            random.choice([0, 0, 1, 2, 9]),
            random.choice([100, 100, 1000]),
        )
        for _ in range(16)
    ]


class Server(grpc.GenericRpcHandler):
    def __init__(self):
        self.runs = 0

    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(self.write) if details.method in METHODS else None

    def write(self, request, context):
        self.runs += 1
        code, failures = request.decode().split()
        if self.runs <= int(failures):
            context.abort(grpc.StatusCode[code], "after the write")
        return b"done"


@pytest.fixture
def play():
    def play(library, options, calls):
        outcomes = []
        with library.insecure_channel(address, options) as channel:
            for method, code, failures, size in calls:
                handler.runs, ended = 0, "OK"
                try:
                    channel.unary_unary(method)(f"{code} {failures}".ljust(size).encode(), timeout=TIMEOUT)
                except grpc.RpcError as error:
                    ended = error.code().name
                outcomes.append((ended, handler.runs))
        return outcomes

    handler = Server()
    with ThreadPoolExecutor(2) as pool:
        server = grpc.server(pool, [handler])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield play
        server.stop(None).wait()


@pytest.mark.parametrize("throttled", [False, True])
def test_options_mean_what_they_do_to_grpcio(play, throttled):
    rejected = repeated = 0
    for seed in range(40):
        random = Random(seed)
        options, calls = draw_options(random, throttled), draw_calls(random)
        plain = play(grpc, options, calls)
        if plain[0][0] == "INVALID_ARGUMENT":
            rejected += 1
            with pytest.raises(ValueError, match="grpcio rejects"):
                play(grpc_steady, options, calls)
        else:
            repeated += any(runs > 1 for _, runs in plain)
            assert play(grpc_steady, options, calls) == plain, (seed, options, calls)
    assert rejected > 2
    assert repeated > 5
