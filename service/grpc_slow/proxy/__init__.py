"""The fault proxy. It speaks HTTP/2 itself, because grpcio rewrites, drops or refuses some headers."""
