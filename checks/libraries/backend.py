"""backend.py LIBRARY HOST:PORT serves that library's own protos, and prints a line for each main call."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


def triton():
    from tritonclient.grpc import service_pb2 as pb

    def infer(request):
        [tensor] = request.inputs
        output = {"name": "out", "datatype": tensor.datatype, "shape": tensor.shape}
        return pb.ModelInferResponse(outputs=[output], raw_output_contents=request.raw_input_contents)

    return {"/inference.GRPCInferenceService/ModelInfer": (pb.ModelInferRequest, infer)}


def qdrant():
    from qdrant_client import grpc as pb

    def query(request):
        return pb.QueryResponse(result=[{"id": {"num": request.limit}, "score": 1}])

    return {"/qdrant.Points/Query": (pb.QueryPoints, query)}


def milvus():
    from pymilvus.grpc_gen import milvus_pb2 as pb

    service = "/milvus.proto.milvus.MilvusService"
    return {
        f"{service}/ShowCollections": (
            pb.ShowCollectionsRequest,
            lambda _: pb.ShowCollectionsResponse(collection_names=["books"]),
        ),
        f"{service}/Connect": (pb.ConnectRequest, lambda _: pb.ConnectResponse(identifier=1)),
        f"{service}/GetVersion": (pb.GetVersionRequest, lambda _: pb.GetVersionResponse(version="v3.0.0")),
    }


def pubsub():
    from google.pubsub_v1 import types

    def publish(request):
        return types.PublishResponse.pb()(message_ids=[message.data for message in request.messages])

    return {"/google.pubsub.v1.Publisher/Publish": (types.PublishRequest.pb(), publish)}


def collector():
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as pb

    method = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
    return {method: (pb.ExportTraceServiceRequest, lambda _: pb.ExportTraceServiceResponse())}


class Handlers(grpc.GenericRpcHandler):
    """The first of `methods` is the main one."""

    def __init__(self, methods):
        self._methods = methods

    def service(self, details):
        if details.method not in self._methods:
            return None
        request_class, answer = self._methods[details.method]

        def handle(request, context):
            if details.method == next(iter(self._methods)):
                print("call", flush=True)
            return answer(request).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(handle, request_class.FromString)


if __name__ == "__main__":
    library, address = sys.argv[1:]
    server = grpc.server(ThreadPoolExecutor(4), [Handlers(globals()[library]())])
    server.add_insecure_port(address)
    server.start()
    print("listening", flush=True)
    server.wait_for_termination()
