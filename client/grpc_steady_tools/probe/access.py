"""What it takes to be let in by a server: TLS files, a name and headers."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path

import grpc


@dataclass(frozen=True, kw_only=True)
class Access:
    plaintext: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    authority: str | None = None
    metadata: tuple[tuple[str, str | bytes], ...] = field(default=(), repr=False)

    def credentials(self) -> grpc.ChannelCredentials | None:
        """Return the credentials for a channel, or None for plaintext."""
        if self.plaintext:
            return None
        return grpc.ssl_channel_credentials(_pem(self.ca_file), _pem(self.key_file), _pem(self.cert_file))

    def observing_context(self) -> ssl.SSLContext:
        """Return a context that accepts any certificate, so that a bad one can be shown.

        Nothing private may be sent through it. Whether the certificate is good is for grpcio to say.
        """
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.set_alpn_protocols(["h2"])
        if self.cert_file:
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        return context


def _pem(path: Path | None) -> bytes | None:
    return path.read_text("utf-8-sig", "replace").encode() if path else None
