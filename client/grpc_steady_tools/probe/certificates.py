"""Reads the certificate that a server presented."""

from cryptography import x509

from grpc_steady._support.text import printable
from grpc_steady_tools.probe.findings import Certificate


def read_certificate(der: bytes) -> Certificate | None:
    """Return its names, issuer and expiry, or None if it is malformed."""
    try:
        certificate = x509.load_der_x509_certificate(der)
        return Certificate(
            names=tuple(printable(str(name)) for name in _names(certificate)),
            issuer=printable(certificate.issuer.rfc4514_string()),
            expires=certificate.not_valid_after_utc,
        )
    except ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType:
        return None


def _names(certificate: x509.Certificate) -> list[object]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return [name.value for name in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    return [name.value for name in names]
