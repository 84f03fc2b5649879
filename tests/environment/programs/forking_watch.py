"""Prints who answers before a fork, in the child, and after. The watch gives each process its own list."""

import os
import sys

import grpc_steady
from grpc_slow.v1 import slow_pb2, slow_pb2_grpc

PARENT, (for_parent, for_child) = os.getpid(), sys.argv[1:]


def follow(feed):
    feed.publish([for_parent if os.getpid() == PARENT else for_child])
    feed.wait()


def call():
    print(stub.Get(slow_pb2.GetRequest(), timeout=10).server, flush=True)


with grpc_steady.insecure_channel("orders", resolver=grpc_steady.Watch(follow)) as channel:
    stub = slow_pb2_grpc.SlowStub(channel)
    call()
    if os.fork() == 0:
        call()
        os._exit(0)
    os.wait()
    call()
