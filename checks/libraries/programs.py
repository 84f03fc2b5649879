"""programs.py NAME knows only that library. At each line of input it makes a call and prints "ok"."""

import asyncio
import inspect
import os
import sys

TIMEOUT = 15


def triton(aio):
    import numpy
    import tritonclient.grpc.aio

    library = tritonclient.grpc.aio if aio else tritonclient.grpc
    client = library.InferenceServerClient("triton:8001")
    tensor = library.InferInput("in", [2], "INT32").set_data_from_numpy(numpy.array([1, 2], "int32"))
    return (
        lambda: client.infer("echo", [tensor], client_timeout=TIMEOUT),
        lambda result: list(result.as_numpy("out")) == [1, 2],
    )


def qdrant(aio):
    from qdrant_client import AsyncQdrantClient, QdrantClient

    settings = {"prefer_grpc": True, "check_compatibility": False, "timeout": TIMEOUT}
    client = (AsyncQdrantClient if aio else QdrantClient)(host="qdrant", **settings)
    return lambda: client.query_points("books", [0.1, 0.2], limit=7), lambda result: result.points[0].id == 7


def milvus(aio):
    from pymilvus import AsyncMilvusClient, MilvusClient

    client = (AsyncMilvusClient if aio else MilvusClient)("http://milvus:19530", token="user:password")
    return lambda: client.list_collections(timeout=TIMEOUT), lambda result: result == ["books"]


def pubsub(aio):
    os.environ["PUBSUB_EMULATOR_HOST"] = "pubsub:8085"
    from google.cloud import pubsub_v1

    client = pubsub_v1.PublisherClient()
    return lambda: client.publish("projects/p/topics/t", b"17").result(TIMEOUT), lambda result: result == "17"


def collector(aio):
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider

    exporter = OTLPSpanExporter("http://collector:4317", timeout=TIMEOUT)
    span = TracerProvider().get_tracer("shop").start_span("order")
    span.end()
    return lambda: exporter.export([span]), lambda result: result.name == "SUCCESS"


async def main(name):
    call, is_right = globals()[name.removesuffix("-aio")](aio=name.endswith("-aio"))
    while await asyncio.to_thread(sys.stdin.readline):
        result = call()
        result = await result if inspect.isawaitable(result) else result
        print("ok" if is_right(result) else repr(result), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
