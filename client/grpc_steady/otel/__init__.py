"""OpenTelemetry metrics and spans, as `on_event` hooks. Needs the extra `otel`."""

try:
    from grpc_steady.otel._admission import AdmissionMetrics
    from grpc_steady.otel._hook import OpenTelemetry
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: pip install 'grpc-steady[otel]'", name=error.name) from error

__all__ = ["AdmissionMetrics", "OpenTelemetry"]
