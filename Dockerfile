# One image for all three commands. The build stage keeps the sources out of it.
FROM python:3.15-slim AS build
# A comma-separated list. `report` lets grpc-lab draw its HTML report, and is large.
ARG EXTRAS=""
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/grpc-steady \
    && python -m pip --python /opt/grpc-steady/bin/python install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.15-slim
COPY --from=build /opt/grpc-steady /opt/grpc-steady
COPY client/service_config.json /etc/grpc-steady/
ENV PATH=/opt/grpc-steady/bin:$PATH GRPC_SLOW_LISTEN=0.0.0.0:50051 HOME=/tmp
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
WORKDIR /tmp
EXPOSE 50051
# Docker knows only the exit codes 0 and 1.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD grpc-steady probe "127.0.0.1:${GRPC_SLOW_LISTEN##*:}" --plaintext --timeout 2s || exit 1
CMD ["grpc-slow"]
