import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Http2Error(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NO_ERROR: _ClassVar[Http2Error]
    PROTOCOL_ERROR: _ClassVar[Http2Error]
    INTERNAL_ERROR: _ClassVar[Http2Error]
    FLOW_CONTROL_ERROR: _ClassVar[Http2Error]
    SETTINGS_TIMEOUT: _ClassVar[Http2Error]
    STREAM_CLOSED: _ClassVar[Http2Error]
    FRAME_SIZE_ERROR: _ClassVar[Http2Error]
    REFUSED_STREAM: _ClassVar[Http2Error]
    CANCEL: _ClassVar[Http2Error]
    COMPRESSION_ERROR: _ClassVar[Http2Error]
    CONNECT_ERROR: _ClassVar[Http2Error]
    ENHANCE_YOUR_CALM: _ClassVar[Http2Error]
    INADEQUATE_SECURITY: _ClassVar[Http2Error]
    HTTP_1_1_REQUIRED: _ClassVar[Http2Error]

class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OK: _ClassVar[Status]
    CANCELLED: _ClassVar[Status]
    UNKNOWN: _ClassVar[Status]
    INVALID_ARGUMENT: _ClassVar[Status]
    DEADLINE_EXCEEDED: _ClassVar[Status]
    NOT_FOUND: _ClassVar[Status]
    ALREADY_EXISTS: _ClassVar[Status]
    PERMISSION_DENIED: _ClassVar[Status]
    RESOURCE_EXHAUSTED: _ClassVar[Status]
    FAILED_PRECONDITION: _ClassVar[Status]
    ABORTED: _ClassVar[Status]
    OUT_OF_RANGE: _ClassVar[Status]
    UNIMPLEMENTED: _ClassVar[Status]
    INTERNAL: _ClassVar[Status]
    UNAVAILABLE: _ClassVar[Status]
    DATA_LOSS: _ClassVar[Status]
    UNAUTHENTICATED: _ClassVar[Status]
NO_ERROR: Http2Error
PROTOCOL_ERROR: Http2Error
INTERNAL_ERROR: Http2Error
FLOW_CONTROL_ERROR: Http2Error
SETTINGS_TIMEOUT: Http2Error
STREAM_CLOSED: Http2Error
FRAME_SIZE_ERROR: Http2Error
REFUSED_STREAM: Http2Error
CANCEL: Http2Error
COMPRESSION_ERROR: Http2Error
CONNECT_ERROR: Http2Error
ENHANCE_YOUR_CALM: Http2Error
INADEQUATE_SECURITY: Http2Error
HTTP_1_1_REQUIRED: Http2Error
OK: Status
CANCELLED: Status
UNKNOWN: Status
INVALID_ARGUMENT: Status
DEADLINE_EXCEEDED: Status
NOT_FOUND: Status
ALREADY_EXISTS: Status
PERMISSION_DENIED: Status
RESOURCE_EXHAUSTED: Status
FAILED_PRECONDITION: Status
ABORTED: Status
OUT_OF_RANGE: Status
UNIMPLEMENTED: Status
INTERNAL: Status
UNAVAILABLE: Status
DATA_LOSS: Status
UNAUTHENTICATED: Status

class GetRequest(_message.Message):
    __slots__ = ("delay", "size", "failure", "id", "payload")
    DELAY_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    delay: _duration_pb2.Duration
    size: int
    failure: Failure
    id: str
    payload: bytes
    def __init__(self, delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., size: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., id: _Optional[str] = ..., payload: _Optional[bytes] = ...) -> None: ...

class PutRequest(_message.Message):
    __slots__ = ("delay", "size", "failure", "id", "payload")
    DELAY_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    delay: _duration_pb2.Duration
    size: int
    failure: Failure
    id: str
    payload: bytes
    def __init__(self, delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., size: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., id: _Optional[str] = ..., payload: _Optional[bytes] = ...) -> None: ...

class PostRequest(_message.Message):
    __slots__ = ("delay", "size", "failure", "id", "payload")
    DELAY_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    delay: _duration_pb2.Duration
    size: int
    failure: Failure
    id: str
    payload: bytes
    def __init__(self, delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., size: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., id: _Optional[str] = ..., payload: _Optional[bytes] = ...) -> None: ...

class DownloadRequest(_message.Message):
    __slots__ = ("delay", "size", "failure", "id", "payload", "count", "start", "pace")
    DELAY_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    PACE_FIELD_NUMBER: _ClassVar[int]
    delay: _duration_pb2.Duration
    size: int
    failure: Failure
    id: str
    payload: bytes
    count: int
    start: int
    pace: Pace
    def __init__(self, delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., size: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., id: _Optional[str] = ..., payload: _Optional[bytes] = ..., count: _Optional[int] = ..., start: _Optional[int] = ..., pace: _Optional[_Union[Pace, _Mapping]] = ...) -> None: ...

class UploadRequest(_message.Message):
    __slots__ = ("delay", "size", "failure", "id", "payload")
    DELAY_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    delay: _duration_pb2.Duration
    size: int
    failure: Failure
    id: str
    payload: bytes
    def __init__(self, delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., size: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., id: _Optional[str] = ..., payload: _Optional[bytes] = ...) -> None: ...

class ChatRequest(_message.Message):
    __slots__ = ("delay", "size", "failure", "id", "payload")
    DELAY_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    delay: _duration_pb2.Duration
    size: int
    failure: Failure
    id: str
    payload: bytes
    def __init__(self, delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., size: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., id: _Optional[str] = ..., payload: _Optional[bytes] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("status", "details", "fail_first", "pushback", "headers_first")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    FAIL_FIRST_FIELD_NUMBER: _ClassVar[int]
    PUSHBACK_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIRST_FIELD_NUMBER: _ClassVar[int]
    status: Status
    details: str
    fail_first: int
    pushback: _duration_pb2.Duration
    headers_first: bool
    def __init__(self, status: _Optional[_Union[Status, str]] = ..., details: _Optional[str] = ..., fail_first: _Optional[int] = ..., pushback: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., headers_first: bool = ...) -> None: ...

class Pace(_message.Message):
    __slots__ = ("interval", "stall_after", "break_after")
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    STALL_AFTER_FIELD_NUMBER: _ClassVar[int]
    BREAK_AFTER_FIELD_NUMBER: _ClassVar[int]
    interval: _duration_pb2.Duration
    stall_after: int
    break_after: int
    def __init__(self, interval: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., stall_after: _Optional[int] = ..., break_after: _Optional[int] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("server", "connection", "connection_age", "attempt", "deadline_left", "id", "number", "received", "received_bytes", "payload")
    SERVER_FIELD_NUMBER: _ClassVar[int]
    CONNECTION_FIELD_NUMBER: _ClassVar[int]
    CONNECTION_AGE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_LEFT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    server: str
    connection: str
    connection_age: _duration_pb2.Duration
    attempt: int
    deadline_left: _duration_pb2.Duration
    id: str
    number: int
    received: int
    received_bytes: int
    payload: bytes
    def __init__(self, server: _Optional[str] = ..., connection: _Optional[str] = ..., connection_age: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., attempt: _Optional[int] = ..., deadline_left: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., id: _Optional[str] = ..., number: _Optional[int] = ..., received: _Optional[int] = ..., received_bytes: _Optional[int] = ..., payload: _Optional[bytes] = ...) -> None: ...

class RunsRequest(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ...) -> None: ...

class RunsReply(_message.Message):
    __slots__ = ("runs",)
    class RunsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.ScalarMap[str, int]
    def __init__(self, runs: _Optional[_Mapping[str, int]] = ...) -> None: ...

class GetStatsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Stats(_message.Message):
    __slots__ = ("calls", "open_calls", "cancelled", "connections", "calls_by_method")
    class CallsByMethodEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    CALLS_FIELD_NUMBER: _ClassVar[int]
    OPEN_CALLS_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    CALLS_BY_METHOD_FIELD_NUMBER: _ClassVar[int]
    calls: int
    open_calls: int
    cancelled: int
    connections: int
    calls_by_method: _containers.ScalarMap[str, int]
    def __init__(self, calls: _Optional[int] = ..., open_calls: _Optional[int] = ..., cancelled: _Optional[int] = ..., connections: _Optional[int] = ..., calls_by_method: _Optional[_Mapping[str, int]] = ...) -> None: ...

class GetFaultsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Faults(_message.Message):
    __slots__ = ("faults", "seed")
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    faults: _containers.RepeatedCompositeFieldContainer[Fault]
    seed: int
    def __init__(self, faults: _Optional[_Iterable[_Union[Fault, _Mapping]]] = ..., seed: _Optional[int] = ...) -> None: ...

class Fault(_message.Message):
    __slots__ = ("method", "probability", "delay", "jitter", "size", "failure", "pace", "lose_reply", "reset", "goaway")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    JITTER_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    PACE_FIELD_NUMBER: _ClassVar[int]
    LOSE_REPLY_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    GOAWAY_FIELD_NUMBER: _ClassVar[int]
    method: str
    probability: float
    delay: _duration_pb2.Duration
    jitter: _duration_pb2.Duration
    size: int
    failure: Failure
    pace: Pace
    lose_reply: bool
    reset: Http2Error
    goaway: Http2Error
    def __init__(self, method: _Optional[str] = ..., probability: _Optional[float] = ..., delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., jitter: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., size: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., pace: _Optional[_Union[Pace, _Mapping]] = ..., lose_reply: bool = ..., reset: _Optional[_Union[Http2Error, str]] = ..., goaway: _Optional[_Union[Http2Error, str]] = ...) -> None: ...
