"""A real CPU-bound service: texts of mixed length, embedded by a small ONNX model, one core to a server.

It needs the `embedding` dependency group, and downloads the model (90 MB) from Hugging Face.
"""

import argparse
import asyncio
import os
import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from typing import Any

import grpc
import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tabulate import tabulate
from tokenizers import Tokenizer

import grpc_steady
from benchmarks.clients import target_of
from benchmarks.processes import serving
from benchmarks.table import millis
from grpc_steady.server import Admission

_MODEL = "Xenova/all-MiniLM-L6-v2"
_METHOD = "/bench.Embedder/Embed"
_WORDS = ("queue", "worker", "server", "call", "wait", "line", "text", "model", "time", "room")
_CLIENTS, _WARM_UP, _TIMEOUT = 12, 3, 30


def _load_model() -> Callable[[bytes], bytes]:
    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer.padding = tokenizer.truncation = None
    encode = tokenizer.compile().encode
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"), options)

    def embed(text: bytes) -> bytes:
        ids = numpy.array([encode(text.decode()).ids])
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": ids * 0}
        return bytes(session.run(None, inputs)[0].mean(axis=1).tobytes())

    return embed


def _serve() -> None:
    """The same model on two ports: untouched, and with `Admission`. Only one is in use at a time."""
    embed = _load_model()
    handlers: dict[str, Any] = {"Embed": grpc.unary_unary_rpc_method_handler(lambda text, _: embed(text))}
    chains: list[list[Any]] = [[], [Admission(1)]]
    servers: list[Any] = [grpc.server(ThreadPoolExecutor(1), interceptors=chain) for chain in chains]
    ports = [server.add_insecure_port("127.0.0.1:0") for server in servers]
    for server in servers:
        server.add_registered_method_handlers("bench.Embedder", handlers)
        server.start()
    print(*(f"127.0.0.1:{port}" for port in ports), flush=True)
    servers[0].wait_for_termination()


def _text(dice: random.Random) -> bytes:
    """Most are queries, and one in five is a page."""
    words = dice.randint(300, 500) if dice.random() < 0.2 else dice.randint(5, 40)
    return " ".join(dice.choices(_WORDS, k=words)).encode()


def _mean_cost(dice: random.Random) -> float:
    embed, texts = _load_model(), [_text(dice) for _ in range(100)]
    began = time.process_time()
    for text in texts:
        embed(text)
    return (time.process_time() - began) / len(texts)


async def _play(connect: Callable[[], Any], rate: float, seconds: float) -> list[float]:
    """Every contender gets the same Poisson arrivals, and time counts from when a call was due."""
    dice, times = random.Random(1), list[float]()

    async def call(method: Any, text: bytes, due: float) -> None:
        await method(text, timeout=_TIMEOUT)
        if due > began + _WARM_UP:
            times.append(time.perf_counter() - due)

    async with AsyncExitStack() as stack, asyncio.TaskGroup() as calls:
        methods = [(await stack.enter_async_context(connect())).unary_unary(_METHOD) for _ in range(_CLIENTS)]
        due = began = time.perf_counter()
        while (due := due + dice.expovariate(rate)) < began + _WARM_UP + seconds:
            await asyncio.sleep(due - time.perf_counter())
            calls.create_task(call(dice.choice(methods), _text(dice), due))
    return times


def _round_robin(addresses: Sequence[str]) -> Any:
    options = [("grpc.lb_policy_name", "round_robin"), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.aio.insecure_channel(target_of(addresses), options)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.embedding", description=__doc__)
    parser.add_argument("--servers", type=int, default=max((os.process_cpu_count() or 2) - 1, 2))
    parser.add_argument("--load", type=float, default=0.7, help="of the servers' cores (default: 0.7)")
    parser.add_argument("--time", type=float, default=30, help="seconds for each contender (default: 30)")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        _serve()
        return

    cost = _mean_cost(random.Random(0))
    rate = options.load * options.servers / cost
    print(
        f"{options.servers} servers, {_CLIENTS} clients, {millis(cost)} a text, {rate:.0f} calls a second\n"
    )
    with ExitStack() as stack:
        servers = [
            stack.enter_context(serving("benchmarks.embedding", "--serve")) for _ in range(options.servers)
        ]
        untouched, admitting = zip(*(addresses for _, addresses in servers), strict=True)
        contenders: dict[str, Callable[[], Any]] = {
            "grpcio, round robin": lambda: _round_robin(untouched),
            "grpc-steady with Admission": lambda: grpc_steady.aio.insecure_channel(target_of(admitting)),
        }
        rows = []
        for name, connect in contenders.items():
            times = asyncio.run(_play(connect, rate, options.time))
            cuts = statistics.quantiles(times, n=100)
            rows.append([name, len(times), *map(millis, (statistics.fmean(times), cuts[49], cuts[98]))])
    print(tabulate(rows, headers=["Client", "Calls", "Mean", "Median", "p99"], tablefmt="github"))


if __name__ == "__main__":
    main()
