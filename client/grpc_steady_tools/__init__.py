"""The `grpc-steady` command and its probe. The library never imports this."""
