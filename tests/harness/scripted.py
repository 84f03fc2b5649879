"""A plain threaded grpcio server whose handlers a test writes. It has no drain."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health_pb2_grpc

from grpc_slow.v1 import slow_pb2_grpc


class ScriptedServer:
    def __init__(self, workers=8, health=None, **handlers):
        servicer = slow_pb2_grpc.SlowServicer()
        vars(servicer).update(handlers)
        self._threads = ThreadPoolExecutor(workers)
        self._server = grpc.server(self._threads, options=[("grpc.so_reuseport", 0)])
        slow_pb2_grpc.add_SlowServicer_to_server(servicer, self._server)
        if health is not None:
            health_pb2_grpc.add_HealthServicer_to_server(health, self._server)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self.stop = self._server.stop
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop(None).wait()
        self._threads.shutdown()
