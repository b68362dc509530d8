"""Every key and certificate of the fleet, as pure functions of three seeds.

The seeds are the previous, the current and the next generation. Everyone signs with the current one and trusts all
three, so a rotation fails no call however slowly it spreads. Since nothing is random, nothing has to be read back.
"""

import hmac
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import jwt
import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from toolfleet_api.config import OPERATOR, Names, Record, Ticket
from toolfleet_runtime import tokens

VALIDITY = timedelta(days=397)


class Generation(Record, frozen=True, kw_only=True):
    seed: bytes
    created: int

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self.seed, purpose.encode(), "sha256")

    def tls_key(self, purpose: str) -> ec.EllipticCurvePrivateKey:
        return ec.derive_private_key(int.from_bytes(self.derive(purpose)[:31]) + 1, ec.SECP256R1())


@dataclass(frozen=True)
class Authority:
    key: Any = field(compare=False)
    certificate: x509.Certificate
    bundle: str  # what clients trust
    chain: str = ""  # what a server sends after its own certificate


def own_authority(tls_crt: bytes, tls_key: bytes, ca_crt: bytes | None) -> Authority:
    """From the user's Secret."""
    certificate = x509.load_pem_x509_certificates(tls_crt)[0]
    return Authority(load_pem_private_key(tls_key, None), certificate, (ca_crt or tls_crt).decode(), tls_crt.decode())


@dataclass(frozen=True)
class Keyring:
    generations: tuple[Generation, ...]
    users_authority: Authority | None = None

    @property
    def current(self) -> Generation:
        return self.generations[1]

    def secrets(self, subject: str) -> Names:
        """The current generation's key for the subject, then the other two."""
        previous, current, following = (tokens.key_text(g.derive(subject)) for g in self.generations)
        return current, previous, following

    def public_keys(self, subject: str) -> Names:
        if subject not in self._public_keys:
            self._public_keys[subject] = tuple(map(tokens.public_half, self.secrets(subject)))
        return self._public_keys[subject]

    @cached_property
    def _public_keys(self) -> dict[str, Names]:
        return {}

    @cached_property
    def signer(self) -> tokens.Signer:
        return tokens.Signer(OPERATOR, self.secrets(OPERATOR)[0])

    def ticket(self, ticket: Ticket) -> str:
        return jwt.encode(msgspec.to_builtins(ticket), tokens.private_key(self.secrets("egress")[0]), tokens.ALGORITHM)

    @cached_property
    def authority(self) -> Authority:
        if self.users_authority:
            return self.users_authority
        roots = [_root(generation) for generation in self.generations]
        return Authority(self.current.tls_key("ca"), roots[1], "".join(map(_pem, roots)))

    def tls_pem(self, names: list[str]) -> str:
        """A server's key and certificate chain."""
        key, issuer = self.current.tls_key(f"tls {names}"), self.authority
        builder = (
            _certificate(self.current, x509.Name([]), key)
            .issuer_name(issuer.certificate.subject)
            .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), critical=True)
            .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(_issued_by(issuer.certificate), critical=False)
        )
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        return private + _pem(_signed(builder, issuer.key)) + issuer.chain


def _root(generation: Generation) -> x509.Certificate:
    key = generation.tls_key("ca")
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"toolfleet {generation.derive('name').hex()[:8]}")])
    builder = (
        _certificate(generation, name, key)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(False, False, False, False, False, True, True, False, False), critical=True)
    )
    return _signed(builder, key)


def _certificate(generation: Generation, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    start = datetime.fromtimestamp(generation.created, UTC) - timedelta(hours=1)
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key.public_key())
        .serial_number(int.from_bytes(identifier.digest[:16]) + 1)
        .not_valid_before(start)
        .not_valid_after(start + VALIDITY)
        .add_extension(identifier, critical=False)
    )


def _issued_by(issuer: x509.Certificate) -> x509.AuthorityKeyIdentifier:
    identifier = issuer.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)


def _signed(builder: x509.CertificateBuilder, key: Any) -> x509.Certificate:
    algorithm = None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return builder.sign(key, algorithm, ecdsa_deterministic=isinstance(key, ec.EllipticCurvePrivateKey) or None)


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(Encoding.PEM).decode()
