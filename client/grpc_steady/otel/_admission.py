"""The instruments of a server's `Admission`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation, get_meter

from grpc_steady.otel._labels import MAX_METHODS, METHOD, OUTCOME, REASON, SCOPE, Bounded
from grpc_steady.otel._metrics import LATENCIES
from grpc_steady.server.events import Event, Load, Refused

_LEVELS: tuple[tuple[str, str, str, Callable[[Load], int]], ...] = (
    ("workers", "{worker}", "Calls that may run at once", lambda load: load.workers),
    ("running", "{call}", "Calls that have a worker", lambda load: load.running),
    ("waiting", "{call}", "Calls that wait in line here", lambda load: load.waiting),
    (
        "places",
        "{place}",
        "Places in line kept for calls that wait in their client",
        lambda load: load.places,
    ),
    (
        "overloaded",
        "1",
        "1 while the line is kept short because of overload",
        lambda load: int(load.overloaded),
    ),
)


class _Admission(Protocol):
    def load(self) -> Load: ...


class AdmissionMetrics:
    """Pass it as an `Admission`'s `on_event`, and give that to `watch`.

    Make one for each provider: OpenTelemetry reads only the first instrument of each name.
    """

    def __init__(self, *, meter_provider: MeterProvider | None = None) -> None:
        meter = get_meter(SCOPE, meter_provider=meter_provider)
        self._methods = Bounded(MAX_METHODS)
        self._watched: tuple[_Admission, ...] = ()
        self._wait = meter.create_histogram(
            "grpc_steady.admission.wait",
            "s",
            "Time in line, until a call got a worker or was refused",
            explicit_bucket_boundaries_advisory=LATENCIES,
        )
        self._refusals = meter.create_counter(
            "grpc_steady.admission.refusals", "{call}", "Calls that were not run"
        )
        for name, unit, about, level in _LEVELS:
            meter.create_observable_gauge(
                f"grpc_steady.admission.{name}", [partial(self._observe, level)], unit, about
            )

    def watch(self, admission: _Admission) -> None:
        """Report its workers and its line. Those of several are added up."""
        if admission not in self._watched:
            self._watched += (admission,)

    def __call__(self, event: Event) -> None:
        labels = {METHOD: self._methods.label(event.method)}
        if isinstance(event, Refused):
            self._refusals.add(1, labels | {REASON: event.reason})
        self._wait.record(
            event.wait, labels | {OUTCOME: "refused" if isinstance(event, Refused) else "admitted"}
        )

    def _observe(self, level: Callable[[Load], int], _: CallbackOptions) -> Iterable[Observation]:
        if self._watched:
            yield Observation(sum(level(admission.load()) for admission in self._watched))
