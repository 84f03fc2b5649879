"""The instruments: gRPC's standard ones for calls (gRFC A66, A96), and ours for connections and DNS."""

from collections.abc import Sequence

from grpc import StatusCode
from opentelemetry.metrics import Histogram, Meter

from grpc_steady.events import (
    Attempt,
    CallEnd,
    Close,
    ConnectionEvent,
    Dial,
    Eject,
    Event,
    Lookup,
    Restore,
    Retrying,
)
from grpc_steady.otel._labels import (
    ADDRESS,
    MAX_ADDRESSES,
    MAX_METHODS,
    METHOD,
    OUTCOME,
    REASON,
    STATUS,
    TARGET,
    Bounded,
    canonical_target,
)

LATENCIES = (
    *(0, 0.00001, 0.00005, 0.0001, 0.0003, 0.0006, 0.0008, 0.001, 0.002, 0.003, 0.004, 0.005, 0.006, 0.008),
    *(0.01, 0.013, 0.016, 0.02, 0.025, 0.03, 0.04, 0.05, 0.065, 0.08, 0.1, 0.13, 0.16, 0.2, 0.25, 0.3, 0.4),
    *(0.5, 0.65, 0.8, 1, 2, 5, 10, 20, 50, 100),
)
_COUNTS = (1, 2, 3, 4, 5)
_AGES = (0.1, 1, 10, 30, 60, 120, 240, 360, 600, 1800, 3600, 86400)


class Metrics:
    def __init__(self, meter: Meter, backend_addresses: bool) -> None:
        def histogram(
            name: str, about: str, unit: str = "s", bounds: Sequence[float] = LATENCIES
        ) -> Histogram:
            return meter.create_histogram(name, unit, about, explicit_bucket_boundaries_advisory=bounds)

        self._methods = Bounded(MAX_METHODS)
        self._backends = Bounded(MAX_ADDRESSES) if backend_addresses else None
        self._attempts = meter.create_counter("grpc.client.attempt.started", "{attempt}", "Attempts made")
        self._attempt_duration = histogram("grpc.client.attempt.duration", "Time of one attempt")
        self._call_duration = histogram("grpc.client.call.duration", "Time of a call, all attempts included")
        self._retries = histogram("grpc.client.call.retries", "Retries of a call", "{retry}", _COUNTS)
        self._transparent_retries = histogram(
            "grpc.client.call.transparent_retries",
            "Times a call was sent again because it had not run",
            "{transparent_retry}",
            (*_COUNTS, 10),
        )
        self._hedges = histogram("grpc.client.call.hedges", "Hedges of a call", "{hedge}", _COUNTS)
        self._retry_delay = histogram("grpc.client.call.retry_delay", "Time that a call spent backing off")
        self._lookup_duration = histogram("grpc_steady.lookup.duration", "Time of a look-up")
        self._addresses = meter.create_gauge(
            "grpc_steady.lookup.addresses", "{address}", "Addresses in the last good answer"
        )
        self._dial_duration = histogram("grpc_steady.dial.duration", "Time of a dial, TLS included")
        self._connections = meter.create_up_down_counter(
            "grpc_steady.connection.count", "{connection}", "Connections that are established and not retired"
        )
        self._connection_duration = histogram(
            "grpc_steady.connection.duration", "Age at which a connection stopped taking calls", bounds=_AGES
        )
        self._ejections = meter.create_counter(
            "grpc_steady.connection.ejections", "{ejection}", "Connections taken out of the rotation"
        )
        self._restorations = meter.create_counter(
            "grpc_steady.connection.restorations", "{restoration}", "Connections let back in"
        )

    def record(self, event: Event) -> None:
        labels = {TARGET: canonical_target(event.target)}
        if self._backends and isinstance(event, Attempt | ConnectionEvent):
            labels[ADDRESS] = self._backends.label(event.address)
        match event:
            case Attempt():
                labels[METHOD] = self._methods.label(event.method)
                self._record_attempt(labels, event.code, event.duration)
            case Lookup():
                self._lookup_duration.record(event.duration, labels | _outcome(event.error))
                self._addresses.set(len(event.addresses), labels)
            case Dial():
                self._dial_duration.record(event.duration, labels | _outcome(event.error))
                if event.error is None:
                    self._connections.add(1, labels)
            case Close():
                self._connections.add(-1, labels)
                self._connection_duration.record(event.age, labels | {REASON: event.reason})
            case Eject():
                self._ejections.add(1, labels | {REASON: event.reason})
            case Restore():
                self._restorations.add(1, labels)

    def record_call(self, end: CallEnd, steps: Sequence[Attempt | Retrying]) -> None:
        labels = {TARGET: canonical_target(end.target), METHOD: self._methods.label(end.method)}
        self._call_duration.record(end.duration, labels | {STATUS: end.code.name})
        waits = [step for step in steps if isinstance(step, Retrying)]
        attempts = end.attempts
        # To gRPC this is an attempt, and alerts on an outage rest on that. The channel has no event for it.
        if (in_vain := _wait_for_backend(end, waits)) is not None:
            attempts += 1
            self._record_attempt(labels | ({ADDRESS: ""} if self._backends else {}), end.code, in_vain)
        # A call can end while it backs off: then it made no retry, and cut the wait short.
        made = [wait for wait in waits if wait.number <= attempts]
        transparent = sum(wait.reason == "not run" for wait in made)
        hedges = sum(isinstance(step, Attempt) and step.kind == "hedge" for step in steps)
        for histogram, count in (
            (self._retries, len(made) - transparent),
            (self._transparent_retries, transparent),
            (self._hedges, hedges),
        ):
            if count:
                histogram.record(count, labels)
        self._retry_delay.record(sum(min(wait.delay, max(end.time - wait.time, 0)) for wait in waits), labels)

    def _record_attempt(self, labels: dict[str, str], code: StatusCode, duration: float) -> None:
        self._attempts.add(1, labels)
        self._attempt_duration.record(duration, labels | {STATUS: code.name})


def _wait_for_backend(end: CallEnd, waits: Sequence[Retrying]) -> float | None:
    """How long the call's last attempt looked for a backend, if it ended without one."""
    if end.attempts == 0:
        return end.duration
    if waits and waits[-1].number > end.attempts:
        since_backoff = end.time - waits[-1].time - waits[-1].delay
        return since_backoff if since_backoff >= 0 else None
    return None


def _outcome(error: str | None) -> dict[str, str]:
    return {OUTCOME: "ok" if error is None else "error"}
