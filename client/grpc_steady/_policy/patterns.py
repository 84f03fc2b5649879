"""Names with `*` in them, and the order in which those that match apply."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Protocol, Self


class Mergeable(Protocol):
    def over(self, weaker: Self) -> Self: ...


class Layers[Value: Mergeable](Mapping[str, Value]):
    """Tables of patterns, the weakest first. A stronger table wins even with a wider pattern."""

    def __init__(self, *tables: Mapping[str, Value]) -> None:
        self.tables: list[dict[str, Value]] = []
        self._merged: dict[str, Value] = {}
        for table in tables:
            self.tables += table.tables if isinstance(table, Layers) else [dict(table)]
            for pattern, value in table.items():
                self._merged[pattern] = value.over(self._merged.get(pattern, value))

    def __getitem__(self, pattern: str) -> Value:
        return self._merged[pattern]

    def __iter__(self) -> Iterator[str]:
        return iter(self._merged)

    def __len__(self) -> int:
        return len(self._merged)

    def __repr__(self) -> str:
        return repr(self._merged)


def matches(pattern: str, name: str) -> bool:
    if "*" not in pattern:
        return name == pattern
    # Only * is special: targets hold brackets.
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def matching[Value](entries: Mapping[str, Value], name: str) -> list[tuple[str, Value]]:
    """The entries that apply to `name`: those with fewer literal characters first, an exact name last."""
    if isinstance(entries, Layers):
        return [match for table in entries.tables for match in matching(table, name)]
    found = [(pattern, value) for pattern, value in entries.items() if matches(pattern, name)]
    return sorted(found, key=lambda match: narrowness(match[0]))


def narrowness(pattern: str) -> tuple[bool, int]:
    return "*" not in pattern, len(pattern.replace("*", ""))
