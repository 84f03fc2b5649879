"""A probe's findings and advice, as text, as one JSON object or as a config file."""

import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime

from grpc_steady._support.durations import format_duration
from grpc_steady._support.text import printable
from grpc_steady_tools.cli.output import cure_for, fields_of, to_json
from grpc_steady_tools.probe.advice import Advice
from grpc_steady_tools.probe.findings import Backend, Certificate, Findings, Limits, PingTolerance, Problem

_Row = tuple[str, str]


def as_json(findings: Findings, advice: Advice | None) -> str:
    limits = findings.limits
    return to_json(
        {
            "target": findings.target,
            "status": findings.status,
            "problem": _problem_object(findings.problem),
            "addresses": [backend.address for backend in findings.backends],
            "unprobed_addresses": findings.unprobed_addresses,
            "dns_ttl": findings.dns_ttl,
            "max_concurrent_streams": findings.max_concurrent_streams,
            "watched": findings.watched,
            "max_connection_age": limits.max_connection_age,
            "max_connection_idle": limits.max_connection_idle,
            "silent_drop": limits.silent_drop,
            "min_ping_interval": findings.min_ping_interval,
            "missing_methods": findings.missing_methods,
            "backends": [
                {**fields_of(one), "problem": _problem_object(one.problem)} for one in findings.backends
            ],
            "advice": advice and _advice_object(advice, findings.target),
        }
    )


def _problem_object(problem: Problem | None) -> dict[str, object] | None:
    return {**fields_of(problem), "cure": cure_for(problem.cause)} if problem else None


def _advice_object(advice: Advice, target: str) -> dict[str, object]:
    return {
        "policy": {name: setting.value for name, setting in advice.policy.items()},
        "options": {name: setting.value for name, setting in advice.options.items()},
        "python": f"{advice.policy_code()}\n\n{advice.options_code()}\n",
        "toml": f"{advice.config_file(target)}\n",
        "notes": advice.notes,
    }


def as_toml(findings: Findings, advice: Advice | None) -> str:
    """With no advice, say why in comments."""
    if advice:
        return advice.config_file(findings.target)
    return textwrap.indent(as_text(findings, None), "# ")


def as_text(findings: Findings, advice: Advice | None) -> str:
    sections = [_section(f"{printable(findings.target)}: {findings.status}", _target_rows(findings))]
    for backend in findings.backends:
        heading = f"address {printable(backend.address)}: {backend.status}"
        sections.append(_section(heading, _backend_rows(backend)))
    if advice:
        sections += [f"Note: {note}" for note in advice.notes]
        sections.append(f"# With grpc-steady, pass policy=policy (or see --toml):\n{advice.policy_code()}")
        sections.append(f"# With plain grpcio, pass options=options:\n{advice.options_code()}")
    return "\n\n".join(sections)


def _section(heading: str, rows: Iterator[_Row]) -> str:
    return "\n".join([heading, *(f"  {name:<14}{value}" for name, value in rows)])


def _target_rows(findings: Findings) -> Iterator[_Row]:
    if not findings.backends:
        yield from _problem_rows(findings.problem)
        return
    more = (
        f", and {findings.unprobed_addresses} more that were not probed"
        if findings.unprobed_addresses
        else ""
    )
    yield "addresses", ", ".join(printable(backend.address) for backend in findings.backends) + more
    if findings.dns_ttl is not None:
        yield "DNS TTL", format_duration(findings.dns_ttl)


def _problem_rows(problem: Problem | None) -> Iterator[_Row]:
    if problem:
        yield "problem", f"{problem.cause.value}: {problem.details}"
        if cure := cure_for(problem.cause):
            yield "cure", cure


def _backend_rows(backend: Backend) -> Iterator[_Row]:
    yield from _problem_rows(backend.problem)
    if backend.connect_time is None or backend.handshake_time is None:
        return
    yield "connect", format_duration(backend.connect_time)
    yield "handshake", f"{format_duration(backend.handshake_time)}, {backend.tls_version or 'plaintext'}"
    if backend.certificate:
        yield from _certificate_rows(backend.certificate)
    if backend.status == "unreachable":
        return
    streams = backend.max_concurrent_streams
    yield "stream limit", "none" if streams is None else f"{streams} per connection"
    yield "health", "no health service" if backend.health == "UNIMPLEMENTED" else str(backend.health)
    yield "reflection", backend.reflection_error or str(backend.reflection)
    if backend.services:
        yield "services", printable(", ".join(backend.services), 10_000)
    if backend.config_error:
        yield "config", f"not checked: {backend.config_error}"
    elif backend.missing_methods is not None:
        missing = ", ".join(backend.missing_methods)
        yield "config", f"names what the server lacks: {missing}" if missing else "every name exists"
    if backend.limits and backend.watched:
        yield from _limit_rows(backend.limits, backend.watched)
    else:
        yield "age and idle", "not looked for (see --watch)"
    yield (
        "pings",
        _describe_pings(backend.pings) if backend.pings else "not measured (needs a whole run of --pings)",
    )


def _certificate_rows(certificate: Certificate) -> Iterator[_Row]:
    days = (certificate.expires - datetime.now(UTC)).days
    yield "certificate", printable(", ".join(certificate.names)) or "no names"
    yield "issuer", certificate.issuer
    left = "expired" if days < 0 else f"days left: {days}"
    yield "expires", f"{certificate.expires:%Y-%m-%d %H:%M} UTC ({left})"


def _limit_rows(limits: Limits, watched: float) -> Iterator[_Row]:
    unseen = f"not seen in {format_duration(watched)}"
    for name, seconds in (("max age", limits.max_connection_age), ("idle limit", limits.max_connection_idle)):
        yield name, f"about {format_duration(seconds)}" if seconds else unseen
    drop = f"within {format_duration(limits.silent_drop)} of silence" if limits.silent_drop else unseen
    if limits.silence_survived:
        drop += f"; {format_duration(limits.silence_survived)} of silence was safe"
    yield "silent drop", drop
    if limits.interruption:
        yield "interrupted", limits.interruption


def _describe_pings(pings: PingTolerance) -> str:
    if pings.tolerated == 0:
        return "no limit seen"
    if pings.refused is None:
        return "not found: the connection ended for another reason"
    refused = f"one every {format_duration(pings.refused)} drew a GOAWAY"
    context = "during a call" if pings.during_call else "with no call open"
    if pings.tolerated is None:
        return f"{refused} {context}; no tolerated rate was seen in the time"
    return f"one every {format_duration(pings.tolerated)} is tolerated {context}; {refused}"
