"""Reads the objects of a service config strictly, so that each error can give its path."""

import json
import re
from collections.abc import Mapping
from typing import Any

from grpc_steady._policy.checks import did_you_mean
from grpc_steady._support.durations import parse_duration

MAX_CONFIG_SIZE = 4 * 1024 * 1024  # far more than a generated one for thousands of methods


def load(config: str | bytes | Mapping[str, Any]) -> object:
    if not isinstance(config, str | bytes):
        return config
    if len(config) > MAX_CONFIG_SIZE:
        raise ValueError(f"it is larger than the limit of {MAX_CONFIG_SIZE} bytes")
    try:
        # From bytes, json reads past a byte order mark.
        return json.loads(config.encode() if isinstance(config, str) else config, object_pairs_hook=_unique)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except (json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(f"it is not JSON: {error}") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = {}
    for key, value in pairs:
        if key in unique:
            raise ValueError(f"the key {key!r} is given twice in one object")
        unique[key] = value
    return unique


def _fold(key: str) -> str:
    # Protobuf's JSON takes both maxAttempts and max_attempts.
    return key.replace("_", "").lower()


class Fields:
    """One JSON object whose keys must all be `known`."""

    def __init__(self, path: str, value: object, *known: str) -> None:
        if not isinstance(value, Mapping):
            raise ValueError(f"{path or 'the top level'} must be an object, not {value!r:.80}")
        self._prefix = f"{path}." if path else ""
        self._values: dict[str, Any] = {}
        names = {_fold(name): name for name in known}
        for key, item in value.items():
            name = names.get(_fold(str(key)))
            if name is None:
                hint = did_you_mean(str(key), known) or f"the fields are {', '.join(known)}"
                raise ValueError(f"{self._prefix}{key!r:.80} is not a known field: {hint}")
            if name in self._values:
                raise ValueError(f"{self.path(name)} is given twice")
            if item is not None:
                self._values[name] = item

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def path(self, name: str) -> str:
        return self._prefix + name

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise ValueError(f"{self.path(name)} is required")
        return self._values[name]

    def child(self, name: str, *known: str) -> Fields:
        return Fields(self.path(name), self[name], *known)

    def items(self, name: str) -> list[tuple[str, Any]]:
        """The elements of a list, each with its path."""
        if not isinstance(self[name], list | tuple):
            raise ValueError(f"{self.path(name)} must be a list, not {self[name]!r:.80}")
        return [(f"{self.path(name)}[{index}]", item) for index, item in enumerate(self[name])]

    def text(self, name: str) -> str:
        value = self._values.get(name, "")
        if not isinstance(value, str):
            raise ValueError(f"{self.path(name)} must be a string, not {value!r:.80}")
        return value

    def number(self, name: str) -> Any:
        """Protobuf's JSON lets a number be quoted, and a whole one be written as 4.0."""
        value = self[name]
        if isinstance(value, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
            value = float(value)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def duration(self, name: str) -> float:
        value = self[name]
        # A bare number could be meant as seconds or as milliseconds.
        if not isinstance(value, str) or not value.strip()[-1:].isalpha():
            raise ValueError(
                f'{self.path(name)} must be a string with a unit, like "0.5s", not {value!r:.80}'
            )
        try:
            return parse_duration(value)
        except ValueError as error:
            raise ValueError(f"{self.path(name)}: {error}") from None
