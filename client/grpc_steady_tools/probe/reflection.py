"""Asks a server for its services and their descriptors, by reflection v1 or v1alpha."""

from collections.abc import Sequence

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import DecodeError

# The two versions differ only in their package name, so these messages serve both.
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

VERSIONS = ("v1", "v1alpha")
MAX_FILES = 5000
MAX_BYTES = 64 << 20


def reflection_method(version: str) -> str:
    return f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"


class ReflectionError(Exception):
    """The server has no reflection, or its answers cannot be used."""


class Reflection:
    """A reflection client. A call that fails raises its `grpc.aio.AioRpcError`."""

    def __init__(
        self, channel: grpc.aio.Channel, metadata: Sequence[tuple[str, str | bytes]], timeout: float
    ) -> None:
        self.version: str | None = None
        self._channel = channel
        self._metadata = tuple(metadata)
        self._timeout = timeout
        self._pool = descriptor_pool.DescriptorPool()
        self._files: dict[str, descriptor_pb2.FileDescriptorProto] = {}
        self._added: set[str] = set()
        self._bytes = 0

    async def service_names(self) -> list[str]:
        response = await self._ask(ServerReflectionRequest(list_services="*"))
        return sorted(service.name for service in response.list_services_response.service)

    async def service(self, name: str) -> ServiceDescriptor:
        """Return a service's descriptor, in a pool that holds all that it imports."""
        try:
            await self._load(await self._fetch(ServerReflectionRequest(file_containing_symbol=name)))
            service: ServiceDescriptor = self._pool.FindServiceByName(name)
        except (DecodeError, KeyError, TypeError) as error:
            raise ReflectionError(f"the server's description of {name} is broken: {error}") from None
        return service

    async def _load(self, names: list[str]) -> None:
        """Add files to the pool, each after its imports. The pool itself refuses a cycle."""
        opened: set[str] = set()
        while names:
            name = names[-1]
            if name in self._added:
                names.pop()
            elif name in opened:
                self._pool.Add(self._files[name])
                self._added.add(name)
            else:
                if name not in self._files:
                    await self._fetch(ServerReflectionRequest(file_by_filename=name))
                opened.add(name)
                names.extend(self._files[name].dependency)

    async def _fetch(self, request: ServerReflectionRequest) -> list[str]:
        response = await self._ask(request)
        names = []
        for serialized in response.file_descriptor_response.file_descriptor_proto:
            file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
            names.append(file.name)
            if file.name not in self._files:
                self._files[file.name] = file
                self._bytes += len(serialized)
            if len(self._files) > MAX_FILES or self._bytes > MAX_BYTES:
                raise ReflectionError(f"the server describes over {MAX_FILES} files or {MAX_BYTES >> 20} MiB")
        return names

    async def _ask(self, request: ServerReflectionRequest) -> ServerReflectionResponse:
        if self.version:
            response = await self._exchange(self.version, request)
        else:
            response = await self._exchange_in_any_version(request)
        if response.HasField("error_response"):
            subject = request.file_containing_symbol or request.file_by_filename or "its services"
            message = response.error_response.error_message
            raise ReflectionError(f"the server would not describe {subject}: {message}")
        return response

    async def _exchange_in_any_version(self, request: ServerReflectionRequest) -> ServerReflectionResponse:
        """A router or a guard may turn a path that it does not know away in any manner."""
        failures: list[grpc.aio.AioRpcError | ReflectionError] = []
        for version in VERSIONS:
            try:
                response = await self._exchange(version, request)
            except ReflectionError as error:
                failures.append(error)
            except grpc.aio.AioRpcError as error:
                if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED and not self._is_connected:
                    raise  # the next version would wait as long, for the same connection
                if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
                    failures.append(error)
            else:
                self.version = version
                return response
        raise min(
            failures,
            key=_says_little,
            default=ReflectionError("the server has no reflection (v1 or v1alpha)"),
        )

    @property
    def _is_connected(self) -> bool:
        return self._channel.get_state() is grpc.ChannelConnectivity.READY

    async def _exchange(self, version: str, request: ServerReflectionRequest) -> ServerReflectionResponse:
        # On the wire this is a bidirectional stream with one request. Sent as a unary request, it
        # leaves no write to race with an early status, which grpc.aio would report as INTERNAL.
        ask: grpc.aio.UnaryStreamMultiCallable[bytes, bytes] = self._channel.unary_stream(
            reflection_method(version)
        )
        call = ask(
            request.SerializeToString(), timeout=self._timeout, metadata=self._metadata, wait_for_ready=False
        )
        try:
            serialized = await call.read()
            if not isinstance(serialized, bytes):
                raise ReflectionError("the server's reflection gave no answer")
            await call.read()  # the end of the stream, so that the server logs no cancelled call
            return ServerReflectionResponse.FromString(serialized)
        except DecodeError:
            raise ReflectionError("the server's reflection gave a broken answer") from None
        finally:
            call.cancel()


def _says_little(failure: Exception) -> bool:
    """Whether it may be no more than a router's answer to a path that it lacks."""
    return isinstance(failure, grpc.aio.AioRpcError) and failure.code() is grpc.StatusCode.UNAVAILABLE
