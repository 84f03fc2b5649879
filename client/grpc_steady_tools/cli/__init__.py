"""The `grpc-steady` command."""
