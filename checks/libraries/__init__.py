"""Real client libraries, unchanged, under `grpc-steady run`."""
