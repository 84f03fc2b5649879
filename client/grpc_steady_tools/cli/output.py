"""What both commands print alike: JSON, and cures in terms of their flags."""

import dataclasses
import json
import re
from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING

from grpc_steady._explain import Cause, Explanation

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_FLAGS = {
    Cause.PLAINTEXT_AGAINST_TLS: "Leave out --plaintext.",
    Cause.TLS_AGAINST_PLAINTEXT: "Add --plaintext.",
    Cause.TLS_NAME: "The flag is --authority.",
    Cause.TLS_TRUST: "The flag is --cacert.",
    Cause.TLS_CLIENT_CERTIFICATE: "The flags are --cert and --key.",
    Cause.RESPONSE_TOO_LARGE_FOR_CLIENT: "The flag is --max-msg-sz.",
}


def cure_for(cause: Cause) -> str | None:
    if cause is Cause.UNKNOWN:
        return None
    return f"{Explanation(cause).cure} {_FLAGS.get(cause, '')}".rstrip()


def to_json(value: object, *, indent: int | None = None) -> str:
    """Return JSON in which any script is readable, and all that a terminal would obey is escaped."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=_plain)
    return re.sub(
        r"[^\x00-\x7e]+", lambda run: run[0] if run[0].isprintable() else json.dumps(run[0])[1:-1], text
    )


def fields_of(record: DataclassInstance) -> dict[str, object]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _plain(value: object) -> object:
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return fields_of(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
