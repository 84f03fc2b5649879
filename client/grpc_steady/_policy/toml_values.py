"""Turns TOML's values into those of a settings class and back, going by the class's annotations."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from datetime import timedelta
from functools import cache
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import grpc

from grpc_steady._policy.checks import did_you_mean
from grpc_steady._policy.method import Method, check_pattern
from grpc_steady._support.durations import format_duration, parse_duration

_NUMBER_OR_BOOLEAN = re.compile(r"true|false|(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")


@cache
def kinds_of(settings: Any) -> dict[str, tuple[Any, ...]]:
    """For each field, the types that it can have."""
    hints = get_type_hints(settings)
    return {
        field.name: get_args(hint) if get_origin(hint := hints[field.name]) is Union else (hint,)
        for field in fields(settings)
    }


def table(place: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{place} must be a table, not {value!r:.80}")
    return value


def known_keys(place: str, value: object, known: Collection[str]) -> dict[str, Any]:
    """The table with its keys spelt as in `known`: letter case and dashes make no difference."""
    found = {}
    for key, item in table(place, value).items():
        name = key.lower().replace("-", "_")
        if name not in known:
            raise ValueError(f"{place} has no key {key!r:.80}: {_hint(name, item, known)}")
        if name in found:
            raise ValueError(f"{place} has {name} twice")
        found[name] = item
    return found


def _hint(name: str, value: object, known: Collection[str]) -> str:
    if name in kinds_of(Method) and "methods" in known:
        return 'it belongs in a table of methods, such as methods."*"'
    quotes = "; a name with a dot in it needs quotes" if isinstance(value, dict) else ""
    return did_you_mean(name, known) or f"the keys are {', '.join(known)}{quotes}"


def read[Settings](place: str, value: object, settings: type[Settings]) -> Settings:
    kinds = kinds_of(settings)  # type: ignore[arg-type]
    given = known_keys(place, value, kinds)
    for field in fields(settings):  # type: ignore[arg-type]
        if field.name not in given and field.default is field.default_factory is MISSING:
            raise ValueError(f"{place} needs {field.name}")
    values = {name: _value(f"{place}.{name}", item, kinds[name]) for name, item in given.items()}
    try:
        return settings(**values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from None


def _value(place: str, value: Any, kinds: tuple[Any, ...]) -> Any:
    """What cannot be converted is left for the settings class to refuse."""
    if get_origin(kinds[0]) is Mapping:
        return _by_pattern(place, value, get_args(kinds[0])[1])
    if str not in kinds:
        value = unquoted(value)
    if value is False and NoneType in kinds and bool not in kinds:
        return None
    if classes := [kind for kind in kinds if isinstance(kind, type) and is_dataclass(kind)]:
        if isinstance(value, bool):
            return read(place, {}, classes[0]) if value else None
        keys = {key.lower().replace("-", "_") for key in table(place, value)}
        return read(place, value, max(classes, key=lambda kind: len(keys & kinds_of(kind).keys())))
    if isinstance(value, str) and timedelta in kinds:
        try:
            return parse_duration(value)
        except ValueError as error:
            raise ValueError(f"{place}: {error!s:.200}") from None
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    if isinstance(value, str) and (word := value.strip().lower().replace("-", "_")) in words:
        return word
    return value


def unquoted(value: Any) -> Any:
    """Templates quote every value, numbers and booleans too."""
    if isinstance(value, str) and _NUMBER_OR_BOOLEAN.fullmatch(text := value.strip().lower()):
        return json.loads(text)
    return value


def _by_pattern(place: str, value: object, settings: type[Any]) -> dict[str, Any]:
    return {
        pattern: read(f"{place}.{quoted(check_pattern(place, pattern))}", item, settings)
        for pattern, item in table(place, value).items()
    }


def written(value: object, kinds: tuple[Any, ...] = ()) -> str:
    """The TOML that `read` turns into `value`."""
    match value:
        case None | bool():
            return "true" if value else "false"
        case str():
            return quoted(value)
        case grpc.StatusCode():
            return quoted(value.name)
        case int() | float():
            exact = timedelta in kinds and parse_duration(text := format_duration(value)) == value
            return quoted(text) if exact else repr(value)
        case frozenset():
            return f"[{', '.join(sorted(map(written, value)))}]"
        case Mapping():
            return _inline(f"{quoted(key)} = {written(item)}" for key, item in value.items())
    own = kinds_of(type(value))  # type: ignore[arg-type]
    given = value.given() if isinstance(value, Method) else {name: getattr(value, name) for name in own}
    return _inline(f"{name} = {written(item, own[name])}" for name, item in given.items())


def _inline(pairs: Iterable[str]) -> str:
    return f"{{ {', '.join(pairs)} }}".replace("{  }", "{}")


def quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in escaped) + '"'
