"""Gathers each call's events, and hands them to the instruments and the tracer."""

from collections import OrderedDict

from opentelemetry.metrics import MeterProvider, get_meter
from opentelemetry.trace import TracerProvider, get_tracer

from grpc_steady.events import Attempt, CallEnd, Event, Retrying
from grpc_steady.otel._labels import SCOPE
from grpc_steady.otel._metrics import Metrics
from grpc_steady.otel._spans import record_span

# Some calls never report their end, such as those whose event loop was closed.
MAX_OPEN_CALLS = 50_000
# The exporter may use a steady channel too. A span for each export would cause the next one, for ever.
_EXPORTS = "opentelemetry.proto.collector."


class OpenTelemetry:
    """Pass it as `on_event`, to any number of channels. The providers default to the global ones.

    With `backend_addresses`, the metrics of attempts and connections have a series for each backend.
    """

    def __init__(
        self,
        *,
        meter_provider: MeterProvider | None = None,
        tracer_provider: TracerProvider | None = None,
        backend_addresses: bool = False,
    ) -> None:
        self._metrics = Metrics(get_meter(SCOPE, meter_provider=meter_provider), backend_addresses)
        self._tracer = get_tracer(SCOPE, tracer_provider=tracer_provider)
        self._open_calls: OrderedDict[int, list[Attempt | Retrying]] = OrderedDict()

    def __call__(self, event: Event) -> None:
        if isinstance(event, CallEnd):
            steps = self._open_calls.pop(event.call, [])
            self._metrics.record_call(event, steps)
            if not event.method.startswith(_EXPORTS):
                record_span(self._tracer, event, steps)
            return
        if isinstance(event, Attempt | Retrying):
            self._open_calls.setdefault(event.call, []).append(event)
            if len(self._open_calls) > MAX_OPEN_CALLS:
                self._open_calls.popitem(last=False)
        self._metrics.record(event)
