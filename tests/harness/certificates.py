"""A throwaway certificate authority."""

import datetime
import ipaddress
import secrets
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness.system import LOOPBACK, give_to_server

_Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Identity:
    """A certificate and its key, as PEM files that the servers' account can read."""

    cert: Path
    key: Path

    def der(self) -> bytes:
        return ssl.PEM_cert_to_DER_cert(self.cert.read_text())

    def settings(self, side: str) -> dict[str, object]:
        """The pooler's settings for showing this certificate to a `client` or a `server`."""
        return {f"{side}_tls_cert_file": self.cert, f"{side}_tls_key_file": self.key}


class Authority:
    """Keeps its files in `folder`. `cert` is the root certificate."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._name = _name(f"Test authority {secrets.token_hex(4)}")
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.cert = self._sign(self._name, self._key, x509.BasicConstraints(True, None), 2).cert

    def issue(
        self,
        common_name: str = "localhost",
        hosts: Sequence[str] = ("localhost", LOOPBACK),
        *,
        days: int = 2,
        use_rsa: bool = False,
    ) -> Identity:
        """A certificate that ends in `days`; one with a negative number has expired."""
        key: _Key = ec.generate_private_key(ec.SECP256R1())
        if use_rsa:
            key = rsa.generate_private_key(65537, 2048)
        names = [
            x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
            for host in hosts
        ]
        return self._sign(_name(common_name), key, x509.SubjectAlternativeName(names), days)

    def context(self, identity: Identity | None = None) -> ssl.SSLContext:
        """For a client that trusts this authority alone, and shows `identity` when asked."""
        context = ssl.create_default_context(cafile=self.cert)
        if identity:
            context.load_cert_chain(identity.cert, identity.key)
        return context

    def _sign(self, name: x509.Name, key: _Key, detail: x509.ExtensionType, days: int) -> Identity:
        now = datetime.datetime.now(datetime.timezone.utc)
        is_root = key is self._key
        # From Python 3.13, a client wants all that RFC 5280 asks of a certificate.
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = (
            x509.CertificateBuilder(self._name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=10))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(detail, critical=is_root)
            .add_extension(issuer, critical=False)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        )
        if is_root:
            builder = builder.add_extension(_SIGNS_CERTIFICATES, critical=True)
        certificate = builder.sign(self._key, hashes.SHA256())
        stem = self._folder / secrets.token_hex(6)
        identity = Identity(stem.with_suffix(".crt"), stem.with_suffix(".key"))
        pem = serialization.Encoding.PEM
        identity.cert.write_bytes(certificate.public_bytes(pem))
        pkcs8, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        identity.key.write_bytes(cast(Any, key).private_bytes(pem, pkcs8, plain))  # Old stubs.
        give_to_server(identity.key).chmod(0o600)
        give_to_server(identity.cert)
        return identity


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.oid.NameOID.COMMON_NAME, common_name)])
