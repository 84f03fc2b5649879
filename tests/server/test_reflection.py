import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from grpc_steady._support import wire
from tests.server.calls import code_of, plain_channel

VERSIONS = ["v1", "v1alpha"]


def reflect(channel, version, **question):
    method = channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        ServerReflectionRequest.SerializeToString,
        ServerReflectionResponse.FromString,
    )
    (answer,) = method(iter([ServerReflectionRequest(**question)]), timeout=10)
    return answer


def listed_services(channel, version):
    answer = reflect(channel, version, list_services="")
    return [service.name for service in answer.list_services_response.service]


def describe(channel, version, service):
    pool = descriptor_pool.DescriptorPool()
    files = reflect(channel, version, file_containing_symbol=service).file_descriptor_response
    for file in reversed(files.file_descriptor_proto):
        pool.Add(descriptor_pb2.FileDescriptorProto.FromString(file))
    return pool.FindServiceByName(service)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_client_of_one_version_lists_describes_and_calls_while_faults_are_on(server, version):
    server.set_faults(delay=600, status="ABORTED")
    with plain_channel(server.address) as channel:
        described = {name: describe(channel, version, name) for name in listed_services(channel, version)}
        server.set_faults(delay=0.001)
        assert f"grpc.reflection.{version}.ServerReflection" in described
        methods = described["slow.v1.Slow"].methods_by_name
        levels = [methods[name].GetOptions().idempotency_level for name in ("Get", "Put", "Post")]
        options = descriptor_pb2.MethodOptions
        assert levels == [options.NO_SIDE_EFFECTS, options.IDEMPOTENT, options.IDEMPOTENCY_UNKNOWN]

        request = message_factory.GetMessageClass(methods["Get"].input_type)()
        json_format.Parse('{"delay": "0.001s", "id": "x"}', request)
        reply = channel.unary_unary("/slow.v1.Slow/Get")(request.SerializeToString())
        assert message_factory.GetMessageClass(methods["Get"].output_type).FromString(reply).id == "x"


def test_a_method_is_found_by_its_own_name_and_an_unknown_one_is_not(server):
    with plain_channel(server.address) as channel:
        found, missing = (
            reflect(channel, "v1", file_containing_symbol=f"slow.v1.Slow.{name}") for name in ("Get", "Gte")
        )
    assert found.file_descriptor_response.file_descriptor_proto
    assert missing.error_response.error_code == grpc.StatusCode.NOT_FOUND.value[0]


def test_faults_and_a_full_server_spare_health_reflection_and_heartbeats(kit):
    server = kit.server(in_process=True, delay=60, status="ABORTED", max_calls=1, workers=1)
    with plain_channel(server.address) as channel:
        filler = channel.unary_unary("/slow.v1.Slow/Get").future(b"")
        for service in ("", "slow.v1.Slow"):
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert answer.status == answer.SERVING
        assert all(listed_services(channel, version) for version in VERSIONS)
        assert code_of(channel.unary_unary(wire.HEARTBEAT_METHOD), b"") == grpc.StatusCode.UNIMPLEMENTED
        assert not filler.done()
