"""`unix:`, `xds:` and the other targets that grpcio resolves itself. Each counts as one backend."""

from grpc_steady._resolver.uri import Target, Uri


def parse(uri: Uri) -> Target:
    """Its `path` is all that follows the colon, as it was written."""
    if not uri.path.strip("/"):
        raise ValueError(f"nothing follows {uri.scheme}:")
    return Target(text=f"{uri.scheme}:{uri.path}")
