"""OpenTelemetry's real SDK, exporting to memory."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from grpc_steady.otel import OpenTelemetry


class Telemetry:
    def __init__(self, **settings):
        self._reader, exporter = InMemoryMetricReader(), InMemorySpanExporter()
        self.spans = exporter.get_finished_spans
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(exporter))
        self.tracer = self.tracers.get_tracer("application")
        self.meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.hook = OpenTelemetry(meter_provider=self.meters, tracer_provider=self.tracers, **settings)

    def metrics(self):
        """The data points under each name."""
        [resource] = self._reader.get_metrics_data().resource_metrics
        return {metric.name: metric.data.data_points for metric in resource.scope_metrics[0].metrics}
