"""Describes services from files that `protoc --descriptor_set_out` wrote, for servers without reflection."""

import graphlib
from collections.abc import Iterable
from pathlib import Path

from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from grpc_steady_tools.cli.exits import CommandError
from grpc_steady_tools.cli.inputs import read_bytes

HOW_TO_MAKE_ONE = "Make it with: protoc --include_imports --descriptor_set_out=api.protoset api.proto"


def read_services(paths: Iterable[Path]) -> dict[str, ServiceDescriptor]:
    """Return the services by their full names. Of two files with one name, the first counts."""
    files: dict[str, FileDescriptorProto] = {}
    for path in paths:
        for file in _read_set(path):
            files.setdefault(file.name, file)
    for file in files.values():
        if missing := [name for name in file.dependency if name not in files]:
            raise CommandError(
                f"--protoset lacks {missing[0]}, which {file.name} imports", cure=HOW_TO_MAKE_ONE
            )
    pool = DescriptorPool()
    services: dict[str, ServiceDescriptor] = {}
    try:
        imports_first = graphlib.TopologicalSorter({name: file.dependency for name, file in files.items()})
        for name in imports_first.static_order():
            added = pool.AddSerializedFile(files[name].SerializeToString())
            services |= {service.full_name: service for service in added.services_by_name.values()}
    except graphlib.CycleError as error:
        raise CommandError(f"--protoset: files import each other: {' > '.join(error.args[1])}") from None
    except TypeError as error:
        raise CommandError(f"--protoset is broken: {error}") from None
    return services


def _read_set(path: Path) -> list[FileDescriptorProto]:
    try:
        files = list(FileDescriptorSet.FromString(read_bytes("--protoset", path)).file)
    except DecodeError:
        files = []
    if not files or not all(file.name for file in files):
        raise CommandError(f"--protoset: {path} is not a binary FileDescriptorSet", cure=HOW_TO_MAKE_ONE)
    return files
