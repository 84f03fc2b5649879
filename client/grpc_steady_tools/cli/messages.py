"""Protobuf messages to and from JSON, for a method that is known only by its descriptor."""

import json
import os
import re
from pathlib import Path
from typing import Any

from google.protobuf import json_format, message_factory, text_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, EncodeError, Message

from grpc_steady._support.durations import parse_duration
from grpc_steady._support.text import printable
from grpc_steady_tools.cli.exits import CommandError
from grpc_steady_tools.cli.inputs import read_text

JsonObject = dict[str, Any]
_SPACE = re.compile(r"\s*")


def read_data(argument: str) -> list[Any]:
    """Return the JSON values of one `-d`. They follow each other, with or without white space."""
    text = argument.removeprefix("\ufeff")
    if text.startswith("@"):
        text = read_text("-d", None if text in ("@", "@-") else Path(text[1:]))
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    values, position = [], 0
    try:
        while (position := _after_space(text, position)) < len(text):
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    except ValueError as error:
        cure = f"To read a file, write -d @{printable(argument)}" if os.path.isfile(argument) else None
        raise CommandError(f"-d is not JSON: {error}", cure=cure) from None
    except RecursionError:
        raise CommandError("-d is nested too deeply") from None
    return values


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    fields: JsonObject = {}
    for name, value in pairs:
        if name in fields:
            raise CommandError(f"-d gives {name!r} twice in one object")
        fields[name] = value
    return fields


def to_requests(method: MethodDescriptor, values: list[Any]) -> list[bytes]:
    """Return the serialized requests of one call."""
    if not method.client_streaming:
        if len(values) > 1:
            raise CommandError(f"-d holds {len(values)} messages, but {method.name} takes one")
        if not values:
            raise CommandError("-d is empty: for an empty request, write {} or leave -d out")
    kind = method.input_type
    request_class = message_factory.GetMessageClass(kind)
    requests = []
    for value in values:
        try:
            tidy = _tidy_message(kind, value, kind.name)
            request = json_format.ParseDict(tidy, request_class(), descriptor_pool=kind.file.pool)
            requests.append(request.SerializeToString())
        except (
            json_format.Error,
            EncodeError,
            TypeError,
            ValueError,
            OverflowError,
            RecursionError,
        ) as error:
            raise CommandError(f"-d does not fit {kind.full_name}: {' '.join(str(error).split())}") from None
    return requests


def _tidy_message(kind: Descriptor, value: Any, path: str) -> Any:
    """Accept `500ms` and enums in lower case, and refuse what `json_format` would silently misread."""
    if kind.full_name == "google.protobuf.Duration":
        if not isinstance(value, str) or not value[-1:].isalpha():
            raise ValueError(f'{path} needs a unit, like "0.5s" or "500ms"')
        return value if re.fullmatch(r"-?\d+(\.\d{1,9})?s", value) else f"{parse_duration(value):.9f}s"
    if kind.file.package == "google.protobuf":  # each has a JSON form of its own
        return value
    if not isinstance(value, dict):
        raise ValueError(f"{path} must be a JSON object, like {{...}}")
    fields = {name: field for field in kind.fields for name in (field.name, field.json_name)}
    return {
        name: _tidy_field(fields[name], item, f"{path}.{name}") if name in fields else item
        for name, item in value.items()
    }


def _tidy_field(field: FieldDescriptor, value: Any, path: str) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry and isinstance(value, dict):
        entry = field.message_type.fields_by_name["value"]
        return {key: _tidy_field(entry, item, f"{path}.{key}") for key, item in value.items()}
    if field.is_repeated:
        return [_tidy_item(field, item, path) for item in value] if isinstance(value, list) else value
    return _tidy_item(field, value, path)


def _tidy_item(field: FieldDescriptor, value: Any, path: str) -> Any:
    if field.message_type and value is not None:
        return _tidy_message(field.message_type, value, path)
    if isinstance(value, str):
        if field.type == field.TYPE_BYTES and not re.fullmatch(r"[A-Za-z0-9+/_\r\n-]*=*", value):
            raise ValueError(f"{path} holds bytes, so it must be base64")
        if field.enum_type and value not in field.enum_type.values_by_name:
            return value.upper()
    return value


def to_json_value(response: Message, pool: DescriptorPool, *, with_defaults: bool) -> Any:
    try:
        return json_format.MessageToDict(
            response,
            always_print_fields_with_no_presence=with_defaults,
            descriptor_pool=pool,
        )
    except (json_format.Error, DecodeError, TypeError, ValueError) as error:
        # JSON has no form for an Any of an unknown type, or a Timestamp out of range.
        return {"@error": str(error), "@text": text_format.MessageToString(response, as_one_line=True)}
