"""Keys for tests."""

import secrets
import time
from urllib.parse import urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from toolfleet_operator.keys import Generation, Keyring


def generation():
    return Generation(seed=secrets.token_bytes(32), created=int(time.time()))


def keyring():
    return Keyring((generation(), generation(), generation()))


class Issuer:
    """The private half of an OIDC issuer, with a certificate from a CA of its own."""

    def __init__(self, url):
        self.url, authority = url, keyring()
        self.ca, self.tls_pem = authority.authority.bundle, authority.tls_pem([urlsplit(url).hostname])
        self.rotate()

    def rotate(self):
        self._key, self._id = ec.generate_private_key(ec.SECP256R1()), secrets.token_hex(4)
        self.jwks = {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), True) | {"kid": self._id}]}

    def token(self, audience, **claims):
        claims = {"iss": self.url, "sub": "user-1", "aud": audience, "exp": time.time() + 300} | claims
        return jwt.encode(claims, self._key, "ES256", {"kid": self._id})
