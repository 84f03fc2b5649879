import grpc

from grpc_slow.v1 import slow_pb2, slow_pb2_grpc


def get(channel, **fields):
    return slow_pb2_grpc.SlowStub(channel).Get(slow_pb2.GetRequest(**fields), timeout=10)


def is_plain(channel):
    return type(channel) in (grpc._channel.Channel, grpc.aio._channel.Channel)
