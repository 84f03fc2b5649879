"""The config file: policies by target, in TOML.

Files outlive releases. A new key needs no new version, since an older release refuses it by name. A key that
changes its meaning does, and a file with no `version` stays version 1 for good.
"""

import os
import stat
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

from grpc_steady._policy import checks, targets, toml_values
from grpc_steady._policy.merge import overlay
from grpc_steady._policy.method import given_for
from grpc_steady._policy.patterns import Layers, narrowness
from grpc_steady._policy.policy import BLANK, Policy
from grpc_steady._policy.toml_values import known_keys, quoted, table, unquoted
from grpc_steady._support.text import printable

VERSION = 1
# The variable in which `grpc-steady run` leaves the file's path, a newline, and the content that it checked.
AT_START = "GRPC_STEADY_CONFIG_AT_START"
# A Kubernetes ConfigMap holds no more.
MAX_SIZE = 1024 * 1024
# tomllib's time grows with the square of a dotted key's length.
_MOST_DOTS = 256


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    """The keywords of `grpc_steady.otel.OpenTelemetry` that a file can give."""

    backend_addresses: bool = False

    def __post_init__(self) -> None:
        checks.instance("backend_addresses", self.backend_addresses, bool)


class Section(NamedTuple):
    pattern: str
    enabled: bool | None
    policy: Policy

    @property
    def place(self) -> str:
        return _place(self.pattern)


@dataclass(frozen=True)
class Config:
    sections: list[Section] = field(default_factory=list)
    """The widest first."""
    opentelemetry: Telemetry | None = None

    def sections_for(self, target: str) -> list[Section]:
        return [section for section in self.sections if targets.covers(section.pattern, target)]

    def enabled(self, target: str) -> bool:
        said = [section.enabled for section in self.sections_for(target) if section.enabled is not None]
        return not said or said[-1]

    def policy(self, target: str) -> Policy:
        policies = [section.policy for section in self.sections_for(target)]
        merged = reduce(overlay, policies, BLANK)
        # The narrower method wins, and of two equal ones that of the narrower target.
        methods = dict(Layers(*(policy.methods for policy in policies)))
        return replace(merged, methods=methods) if methods else merged


def read_bytes(path: str) -> bytes:
    try:
        # Opening a pipe would wait for its writer.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise _error(path, "it is not a regular file")
        with open(path, "rb") as file:
            return file.read(MAX_SIZE + 1)
    except OSError as error:
        raise _error(path, error.strerror) from None


def parse(path: str, content: bytes) -> Config:
    import tomllib  # most programs have no file

    try:
        if len(content) > MAX_SIZE:
            raise ValueError(f"it is larger than the limit of {MAX_SIZE} bytes")
        if any(line.count(b".") > _MOST_DOTS for line in content.splitlines()):
            raise ValueError(f"it is nested too deeply: a line has more than {_MOST_DOTS} dots")
        return _config(tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _error(path, f"line {line} is not UTF-8: save the file in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise _error(path, f"it is not TOML: {error}. {_hint(error.doc, error.pos)}") from None
    except RecursionError:
        raise _error(path, "it is nested too deeply") from None
    except ValueError as error:
        raise _error(path, error) from None


def _error(path: str, cause: object) -> ValueError:
    return ValueError(printable(f"config file {path}: {cause}".rstrip(". ")))


def _hint(text: str, position: int) -> str:
    """It does not quote the line: the file may be another one, with secrets in it."""
    line, found = text[:position].rpartition("\n")[2], text[position : position + 1]
    if found not in "\n\t" and not (found.isascii() and found.isprintable()):
        return f"There is a {found!a} there"
    if line.lstrip().startswith("["):
        return "Patterns need quotes"
    return 'Text needs quotes, as in "500ms"' if "=" in line else ""


def _config(document: dict[str, Any]) -> Config:
    # Before all else, since a later version may have other keys.
    version = next((value for key, value in document.items() if key.lower() == "version"), VERSION)
    version = unquoted(version)
    if type(version) is not int or version != VERSION:
        raise ValueError(f"this release of grpc-steady reads version = {VERSION}, not {version!r:.80}")
    top = known_keys("the top level", document, ("version", "opentelemetry", "targets"))
    sections: dict[str, Section] = {}
    for pattern, value in table("targets", top.get("targets", {})).items():
        section = _section(pattern, value)
        if (first := sections.setdefault(targets.normal(pattern), section)) is not section:
            raise ValueError(f"{section.place} and {first.place} are the same target")
    telemetry = unquoted(top.get("opentelemetry", False))
    config = Config(
        [sections[pattern] for pattern in sorted(sections, key=narrowness)],
        None
        if telemetry is False
        else toml_values.read("opentelemetry", {} if telemetry is True else telemetry, Telemetry),
    )
    for section in config.sections:
        _check_hedges(config, section)
    return config


def _place(pattern: str) -> str:
    return f"targets.{quoted(pattern)}"


def _section(pattern: str, value: object) -> Section:
    place = _place(pattern)
    if not pattern.strip():
        raise ValueError(f'{place} matches nothing: "*" is every target')
    given = known_keys(place, value, ("enabled", *toml_values.kinds_of(Policy)))
    enabled = unquoted(given.pop("enabled", None))
    if not isinstance(enabled, bool | None):
        raise ValueError(f"{place}.enabled must be true or false, not {enabled!r:.80}")
    return Section(pattern, enabled, toml_values.read(place, given, Policy))


def _check_hedges(config: Config, section: Section) -> None:
    """Else the mistake would surface in the running program, when it next makes a stub."""
    unsure = [
        name
        for name, method in section.policy.methods.items()
        if "*" not in name and method.given().get("hedge") and method.idempotent is not True
    ]
    policy = config.policy(section.pattern) if unsure else section.policy
    for name in unsure:
        if given_for(policy.methods, name).get("idempotent") is not True:
            raise ValueError(f"{section.place}.methods.{quoted(name)}: hedge needs idempotent = true")
