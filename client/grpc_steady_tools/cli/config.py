"""`grpc-steady config`: checks a config file, and prints the settings in force with their sources."""

import argparse
from collections.abc import Iterable, Iterator
from typing import Any

from grpc_steady._policy import config_file
from grpc_steady._policy.config_file import Config, Section
from grpc_steady._policy.method import DEFAULTS, Method, check_pattern, given_for
from grpc_steady._policy.patterns import matching
from grpc_steady._policy.policy import Policy
from grpc_steady._policy.toml_values import kinds_of, quoted, written
from grpc_steady_tools.cli.exits import CommandError, Exit

_DEFAULT = "default"


async def prepare(arguments: argparse.Namespace) -> int:
    try:
        path = str(arguments.file)
        config = config_file.parse(path, config_file.read_bytes(path))
        method = None if arguments.method is None else _method_name(arguments.method)
    except ValueError as error:
        raise CommandError(str(error)) from None
    target = arguments.target
    print(*(_whole_file(config) if target is None else _in_force(config, target, method)), sep="\n")
    return Exit.OK


def _method_name(text: str) -> str:
    name = text if "/" in text else "/".join(text.rsplit(".", 1))
    if "*" in name:
        raise ValueError(f"METHOD must be one method, such as pkg.Service/Method, not {text!r}")
    return check_pattern("METHOD", name)


def _line(settings: Any, name: str, value: object, remark: str = "") -> str:
    line = f"{name} = {written(value, kinds_of(settings).get(name, ()))}"
    return f"{line:<40}  # {remark}" if remark else line


def _whole_file(config: Config) -> Iterator[str]:
    yield "# The file is valid. Name a target, and a method, to see all that is in force for them."
    yield f"version = {config_file.VERSION}"
    yield f"opentelemetry = {written(config.opentelemetry)}"
    for section in config.sections:
        yield f"\n[{section.place}]"
        if section.enabled is not None:
            yield f"enabled = {written(section.enabled)}"
        given = section.policy.given()
        yield from (_line(Policy, name, value) for name, value in given.items() if name != "methods")
        for pattern, method in section.policy.methods.items():
            yield f"\n[{section.place}.methods.{quoted(pattern)}]"
            yield from (_line(Method, name, value) for name, value in method.given().items())


def _in_force(config: Config, target: str, method: str | None) -> Iterator[str]:
    sections, policy = config.sections_for(target), config.policy(target)
    yield "# Where it says default, the program's own policy or options may say otherwise."
    yield f"[targets.{quoted(target)}]"
    switched = (section.place for section in sections if section.enabled is not None)
    yield _line(Policy, "enabled", config.enabled(target), _last(switched))
    if not config.enabled(target):
        return
    for name in kinds_of(Policy):
        if name != "methods":
            places = [section.place for section in sections if name in section.policy.given()]
            source = ", ".join(places) if places and name == "size_limits" else _last(places)
            yield _line(Policy, name, getattr(policy, name), source)
    if method is not None:
        yield f"\n[targets.{quoted(target)}.methods.{quoted(method)}]"
        yield from _method_lines(sections, policy, method)
        return
    for pattern, given in policy.methods.items():
        yield f"\n[targets.{quoted(target)}.methods.{quoted(pattern)}]"
        for name, value in given.given().items():
            yield _line(Method, name, value, _last(_sources(sections, [pattern], name)))


def _method_lines(sections: list[Section], policy: Policy, method: str) -> Iterator[str]:
    matches = matching(policy.methods, method)
    values = DEFAULTS.given() | given_for(policy.methods, method)
    for name, value in values.items():
        source = _last(_sources(sections, [pattern for pattern, _ in matches], name))
        if name == "idempotent" and value is None:
            yield f"{'# idempotent':<40}  # {_DEFAULT}: as the .proto says, else false"
        elif name == "hedge" and value and values["idempotent"] is False:
            yield _line(Method, name, None, "since it is not idempotent")
        elif name == "hedge" and value and values["idempotent"] is None:
            yield _line(Method, name, value, f"{source}, if it is idempotent")
        else:
            yield _line(Method, name, value, source)


def _sources(sections: list[Section], patterns: list[str], name: str) -> Iterator[str]:
    for pattern in patterns:
        for section in sections:
            if name in section.policy.methods.get(pattern, Method()).given():
                yield f"{section.place}.methods.{quoted(pattern)}"


def _last(places: Iterable[str]) -> str:
    return [_DEFAULT, *places][-1]
