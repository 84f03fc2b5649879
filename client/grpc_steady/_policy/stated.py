"""Tells a field that was set to its default from one that was left out."""

from dataclasses import InitVar, dataclass, fields
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class Stated:
    # An InitVar is no field, and yet `dataclasses.replace`, which passes every field, hands it on.
    _stated: InitVar[frozenset[str] | None] = None

    def __new__(cls, **given: Any) -> Self:
        self = super().__new__(cls)
        names = given.get("_stated")
        if names is None:
            names = frozenset(given)
        else:
            default = cls()
            names |= {
                f.name for f in fields(cls) if f.name in given and given[f.name] != getattr(default, f.name)
            }
        vars(self)["_stated"] = names
        return self

    def given(self) -> dict[str, Any]:
        """The fields that were set."""
        stated = vars(self)["_stated"]
        return {name: value for name, value in vars(self).items() if name in stated} if stated else {}
