"""Finds the scenarios. Each is a module in a folder of `scenarios`, which is its group.

A module's docstring gives its title and then why the clients differ. Its `run(lab)` does the rest.
Its `FLAGS`, or else its folder's, name the flags that it takes; `CLIENTS` and `CELLS` give their choices.
"""

import difflib
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from grpc_lab import scenarios
from grpc_lab.lab import Lab

COMPARISONS, FLEETS = "rivals", "fleets"
GROUPS = (COMPARISONS, FLEETS, "connections", "retries", "wire")
DEMO = (
    "dns-switch",
    "failover",
    "max-age",
    "lifetime",
    "stream-limit",
    "backoff",
    "deadline",
    "keepalive",
    "rolling-restart",
)


@dataclass(frozen=True)
class Scenario:
    name: str
    group: str
    title: str
    why: str
    run: Callable[[Lab], None]
    flags: tuple[str, ...] = ()
    clients: tuple[str, ...] = ()
    cells: tuple[str, ...] = ()


def everything() -> list[Scenario]:
    found = []
    for group in GROUPS:
        package = importlib.import_module(f"{scenarios.__name__}.{group}")
        for file in pkgutil.iter_modules(package.__path__):
            module = importlib.import_module(f"{package.__name__}.{file.name}")
            title, _, why = inspect.cleandoc(module.__doc__ or "").partition("\n\n")
            name = file.name.replace("_", "-")
            takes = (
                tuple((vars(package) | vars(module)).get(key, ())) for key in ("FLAGS", "CLIENTS", "CELLS")
            )
            found.append(
                Scenario(name, group, title.removesuffix("."), " ".join(why.split()), module.run, *takes)
            )
    return found


def select(names: Sequence[str]) -> list[Scenario]:
    """Return the scenarios with these names or in these groups, each once."""
    known = everything()
    chosen = []
    for name in names:
        wanted = name.strip().lower().replace("_", "-")
        matches = [scenario for scenario in known if wanted in (scenario.name, scenario.group)]
        if not matches:
            close = difflib.get_close_matches(wanted, [*GROUPS, *(scenario.name for scenario in known)], 1)
            hint = f"did you mean {close[0]}?" if close else "`grpc-lab list` names them"
            raise ValueError(f"there is no scenario {name!r}: {hint}")
        chosen += matches
    return list(dict.fromkeys(chosen))
