"""grpcio's blocking interface."""
