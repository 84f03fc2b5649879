"""OpenTelemetry metrics and spans, as an `on_event` hook. Needs the extra `otel`."""

try:
    from grpc_steady.otel._hook import OpenTelemetry
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: pip install 'grpc-steady[otel]'", name=error.name) from error

__all__ = ["OpenTelemetry"]
