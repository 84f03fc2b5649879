"""`grpc-steady call` against servers that are not grpc-slow: other reflection, TLS, or none at all."""

import json
import socket

import grpc
import pytest
from google.protobuf import any_pb2, duration_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from tests.tools.cli.running import process, read_until, run
from tests.tools.probe import peers

CHECK = "grpc.health.v1.Health/Check"
ANY = FileDescriptorProto.FromString(any_pb2.DESCRIPTOR.serialized_pb)
ECHO = FileDescriptorProto(
    name="echo.proto",
    package="t",
    syntax="proto3",
    dependency=[ANY.name],
    message_type=[
        {
            "name": "Box",
            "field": [
                {"name": "item", "number": 1, "type": "TYPE_MESSAGE", "type_name": ".google.protobuf.Any"}
            ],
        }
    ],
    service=[
        {
            "name": "T",
            "method": [
                {"name": name, "input_type": ".t.Box", "output_type": ".t.Box"} for name in ("Echo", "Odd")
            ],
        }
    ],
)


def reflection_v1(*files, headers=None, odd=b""):
    """Reflection that is only v1, and sends one file at a time, without its imports."""

    def answer(requests, context):
        if headers is not None:
            headers.append(dict(context.invocation_metadata()))
        for request in requests:
            file = next((file for file in files if file.name == request.file_by_filename), files[0])
            if request.list_services:
                yield ServerReflectionResponse(list_services_response={"service": [{"name": "t.T"}]})
            else:
                described = {"file_descriptor_proto": [file.SerializeToString()]}
                yield ServerReflectionResponse(file_descriptor_response=described)

    def answer_oddly(request, context):
        if headers is not None:
            headers.append(dict(context.invocation_metadata()))
        return odd

    def add(server):
        info = grpc.stream_stream_rpc_method_handler(
            answer, ServerReflectionRequest.FromString, ServerReflectionResponse.SerializeToString
        )
        services = {
            "grpc.reflection.v1.ServerReflection": {"ServerReflectionInfo": info},
            "t.T": {"Odd": grpc.unary_unary_rpc_method_handler(answer_oddly)},
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(*one) for one in services.items()]
        )

    return add


def call(add, method, *flags):
    with peers.grpcio_server(add=add) as target:
        return run("call", "-plaintext", "-json", target, method, *flags)


def test_v1alpha_only():
    assert call(peers.standard_services(), CHECK).lines("response")[0]["message"] == {"status": "SERVING"}


def v1_answering(behaviour, then=None):
    def add(server):
        methods = {"ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(behaviour)}
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("grpc.reflection.v1.ServerReflection", methods)]
        )
        (then or peers.standard_services())(server)

    return add


def refusing(code):
    return lambda requests, context: context.abort(grpc.StatusCode[code], "not here")


@pytest.mark.parametrize(
    "v1",
    [
        *map(
            refusing,
            ("PERMISSION_DENIED", "UNAUTHENTICATED", "UNAVAILABLE", "NOT_FOUND", "DEADLINE_EXCEEDED"),
        ),
        lambda requests, context: iter([]),
        lambda requests, context: iter([b"\xff"]),
    ],
)
def test_v1alpha_is_tried_however_v1_fails(v1):
    with peers.grpcio_server(add=v1_answering(v1)) as target:
        assert run("call", "-plaintext", target, CHECK).json == {"status": "SERVING"}
        assert run("probe", "-plaintext", "-json", target).json["backends"][0]["reflection"] == "v1alpha"


def test_a_refusal_of_v1_is_reported_when_there_is_no_v1alpha():
    result = call(v1_answering(refusing("UNAUTHENTICATED"), then=lambda server: None), CHECK)
    assert (result.code, "UNAUTHENTICATED: not here" in result.err) == (64 + 16, True)


@pytest.fixture
def protoset(tmp_path):
    def write(*files):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.protoset"
        path.write_bytes(FileDescriptorSet(file=files).SerializeToString())
        return "-protoset", path

    return write


def no_reflection(server):
    pass


def test_protosets_stand_in_for_reflection_in_any_order_and_may_overlap(protoset):
    box = '{"item": {"@type": "a/t.Box"}}'
    for flags in (protoset(ECHO, ANY), (*protoset(ECHO), *protoset(ANY, ECHO))):
        result = call(no_reflection, "t.T/Echo", "-d", box, *flags)
        assert result.lines("response")[0]["message"] == json.loads(box)
    assert "--protoset" in call(no_reflection, "t.T/Echo").err


@pytest.mark.parametrize(
    ("files", "method", "message"),
    [
        ((), "t.T/Echo", "not a binary FileDescriptorSet"),
        ((ECHO,), "t.T/Echo", "lacks google/protobuf/any.proto, which echo.proto imports"),
        ((ECHO, FileDescriptorProto(name=ANY.name, dependency=[ECHO.name])), "t.T/Echo", "import each other"),
        ((ECHO, FileDescriptorProto(name=ANY.name)), "t.T/Echo", "--protoset is broken"),
        ((ECHO, ANY), "t.U/Echo", "the protoset has no service t.U; it has t.T"),
        ((ECHO, ANY), "t.T/echo", "the protoset has no method echo; it has Echo"),
    ],
)
def test_a_protoset_that_is_no_use_is_refused_before_any_dial(protoset, files, method, message):
    with peers.closed_port() as target:
        result = run("call", target, method, *protoset(*files))
    assert (result.code, result.out, message in result.err) == (2, "", True), result.err


@pytest.mark.parametrize("flag", ["-protoset", "-proto"])
def test_a_proto_file_gets_the_command_that_compiles_it(tmp_path, flag):
    (tmp_path / "api.proto").write_text('syntax = "proto3";\n')
    with peers.closed_port() as target:
        assert "protoc --include_imports" in run("call", target, "t.T/Echo", flag, tmp_path / "api.proto").err


def test_a_protoset_call_waits_for_the_server_too(protoset):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{reserved.getsockname()[1]}"
        flags = ("--wait=30s", "--outage-wait=0", *protoset(ECHO, ANY))
        with process("call", "-plaintext", target, "t.T/Echo", *flags) as calling:
            read_until(calling.stderr, "failed")
            reserved.close()
            with peers.grpcio_server(address=target):
                assert (calling.stdout.read(), calling.wait()) == ("{}\n", 0)


def test_v1_only_with_imports_fetched_one_by_one():
    result = call(reflection_v1(ECHO, ANY), "t.T/Echo", "-d", '{"item": {"@type": "a/t.Box"}}')
    assert result.lines("response")[0]["message"] == {"item": {"@type": "a/t.Box"}}


def test_durations_in_lists_and_maps():
    timer = FileDescriptorProto()
    timer.CopyFrom(ECHO)
    duration = {"type": "TYPE_MESSAGE", "type_name": ".google.protobuf.Duration"}
    timer.dependency.append(duration_pb2.DESCRIPTOR.name)
    box = timer.message_type[0]
    entry = [{"name": "key", "number": 1, "type": "TYPE_STRING"}, {"name": "value", "number": 2, **duration}]
    box.nested_type.add(name="NamedEntry", field=entry, options={"map_entry": True})
    box.field.add(name="named", number=2, label="LABEL_REPEATED", type_name=".t.Box.NamedEntry")
    box.field.add(name="laps", number=3, label="LABEL_REPEATED", **duration)
    files = (timer, ANY, FileDescriptorProto.FromString(duration_pb2.DESCRIPTOR.serialized_pb))
    result = call(reflection_v1(*files), "t.T/Echo", "-d", '{"named": {"a": "2m"}, "laps": ["5ms", "-1s"]}')
    assert result.lines("response")[0]["message"] == {"named": {"a": "120s"}, "laps": ["0.005s", "-1s"]}


def test_headers_go_with_reflection_and_the_call_and_are_not_printed():
    headers = []
    flags = ("-H", "Authorization: Bearer secret", "-H", "id-bin:AP8", "-v")
    result = call(reflection_v1(ECHO, ANY, headers=headers), "t.T/Odd", *flags)
    assert [(one["authorization"], one["id-bin"]) for one in headers] == [("Bearer secret", b"\x00\xff")] * 3
    assert "secret" not in result.out + result.err


def test_a_response_that_json_cannot_hold_is_still_shown():
    result = call(reflection_v1(ECHO, ANY, odd=b"\x0a\x05\x0a\x03a/b"), "t.T/Odd")
    assert (result.code, result.lines("response")[0]["message"]["@text"]) == (0, 'item { type_url: "a/b" }')


def test_a_broken_response_fails_the_call():
    assert call(reflection_v1(ECHO, ANY, odd=b"\xff"), "t.T/Odd").lines("call")[0]["status"] == "INTERNAL"


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda server: None, "has no reflection"),
        (reflection_v1(ECHO), "description of t.T is broken"),
        (reflection_v1(ECHO, FileDescriptorProto(name=ANY.name, dependency=[ECHO.name])), "is broken"),
    ],
    ids=["none", "missing import", "import cycle"],
)
def test_reflection_that_is_no_use(add, message):
    result = call(add, "t.T/Echo")
    assert result.code == 1
    assert message in result.err


def test_tls_and_mutual_tls(tmp_path):
    ca, pair = tmp_path / "ca.pem", tmp_path / "client.pem"
    ca.write_text(peers.CA.cert_pem.bytes().decode(), "utf-8-sig", newline="\r\n")
    peers.CA.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(pair)
    trust, name, identity = ("-cacert", ca), ("-authority", "orders.test"), ("-cert", pair, "-key", pair)
    credentials = peers.server_credentials("orders.test", mutual=True)
    with peers.grpcio_server(None, credentials, peers.standard_services()) as target:
        assert run("call", target, CHECK, *trust, *name, *identity).code == 0
        assert "--cacert" in run("call", target, CHECK, *name, *identity).err
        assert "--authority" in run("call", target, CHECK, *trust, *identity).err
        assert "Leave out --plaintext" in run("call", target, CHECK, "-plaintext").err
    with peers.tcp_server(peers.behind_tls(peers.stay_silent, mutual=True)) as target:
        assert "--cert and --key" in run("call", target, CHECK, *trust).err
    with peers.grpcio_server() as target:
        assert "Add --plaintext" in run("call", target, CHECK).err


def test_no_server(caplog):
    with peers.closed_port() as target:
        result = run("call", "-plaintext", target, CHECK, "--wait", "100ms")
    assert not caplog.records  # Python would print them beside the command's own lines
    assert result.code == 64 + 14
    assert "Nothing listens there" in result.err


def test_forever_waits_for_the_server():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{reserved.getsockname()[1]}"
        with process("call", "-plaintext", target, CHECK, "--forever") as calling:
            read_until(calling.stdout, "waiting for")
            reserved.close()
            with peers.grpcio_server(add=peers.standard_services(), address=target):
                assert "call 1: OK" in read_until(calling.stdout, "call 1")
