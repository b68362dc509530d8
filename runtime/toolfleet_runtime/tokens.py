"""Short-lived tokens that Agents and the operator sign for one target each."""

import base64
import time

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

LIFETIME = 300
ALGORITHM = "EdDSA"


def key_text(raw: bytes) -> str:
    """Any 32 random bytes are a signing key."""
    return base64.b64encode(raw).decode()


def private_key(signing_key: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(base64.b64decode(signing_key))


def public_half(signing_key: str) -> str:
    return key_text(private_key(signing_key).public_key().public_bytes_raw())


def public_key(text: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(base64.b64decode(text))


class Signer:
    def __init__(self, caller: str, signing_key: str) -> None:
        self._caller, self._key = caller, private_key(signing_key)
        self._tokens: dict[str, tuple[float, str]] = {}

    def authorization(self, audience: str) -> str:
        """The value of the Authorization header."""
        now = time.time()
        renew_at, header = self._tokens.get(audience, (0, ""))
        if now >= renew_at:
            claims = {"iss": self._caller, "sub": self._caller, "aud": audience, "exp": int(now) + LIFETIME}
            header = f"Bearer {jwt.encode(claims, self._key, ALGORITHM)}"
            self._tokens[audience] = (now + LIFETIME / 2, header)
        return header
