"""Six clients, one at a time, under the same open-loop load and the same fault."""

from grpc_lab.clients.names import RIVALS

FLAGS = ("latency", "rate", "backends", "mix", "duration", "clients")
CLIENTS = RIVALS
