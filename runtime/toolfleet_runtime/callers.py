"""Finds out who is calling, offline, and what that caller is granted."""

import hashlib
import hmac
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import jwt

from toolfleet_api.config import EVERYTHING, LOCAL, OPERATOR, Access, Grant, Json, People, Section, matches
from toolfleet_runtime import tokens
from toolfleet_runtime.asgi import HttpError
from toolfleet_runtime.issuers import IssuerKeys

METADATA_PATH = "/.well-known/oauth-protected-resource"
CLOCK_SKEW = 10
_ASYMMETRIC = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_REMEMBERED = 4096


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    grants: tuple[Grant, ...]
    expires: float = math.inf

    def allows(self, section: Section, name: str) -> bool:
        return any(grant.allows(section, name) for grant in self.grants)


class Refused(HttpError):
    def __init__(self, status: int, message: str, challenge: str = "", caller: str | None = None) -> None:
        super().__init__(status, message, [(b"www-authenticate", challenge.encode())] if challenge else [])
        self.caller = caller


class Doorkeeper:
    """Built anew for each config, so that nothing it remembers outlives a grant."""

    def __init__(self, access: Access, issuers: IssuerKeys) -> None:
        self._access, self._issuers = access, issuers
        self._known: dict[bytes, Caller] = {}
        self._public = urlsplit(access.public_url or access.audience)

    async def identify(self, headers: dict[bytes, bytes]) -> Caller:
        """The caller of a request. Raises `Refused`."""
        if b"origin" in headers or self._access.open:
            self._refuse_foreign_pages(headers)
        authorization = headers.get(b"authorization", b"")
        caller = self._known.get(authorization)
        if caller is None or caller.expires < time.time():
            caller = await self._verify(authorization)
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            self._known[authorization] = caller
        return caller

    def metadata(self) -> Json:
        """RFC 9728: where a person can sign in."""
        issuers = sorted({people.issuer for people in self._access.people})
        return {
            "resource": self._public.geturl(),
            "authorization_servers": issuers,
            "bearer_methods_supported": ["header"],
        }

    def _refuse_foreign_pages(self, headers: dict[bytes, bytes]) -> None:
        """A web page must not reach us through its visitor's browser, by DNS rebinding or otherwise."""
        places = [headers[b"origin"]] if b"origin" in headers else []
        places += [b"//" + headers.get(b"host", b"")] if self._access.open else []
        for place in places:
            try:
                known = urlsplit(place.decode("latin-1")).hostname in (*_LOOPBACK, self._public.hostname or "")
            except ValueError:
                known = False
            if not known:
                raise Refused(403, "The request's Origin or Host is not allowed.")

    async def _verify(self, authorization: bytes) -> Caller:
        scheme, _, token = authorization.partition(b" ")
        expected = self._access.local_token_sha256
        if self._access.open or (expected and hmac.compare_digest(hashlib.sha256(token).hexdigest(), expected)):
            return Caller(LOCAL, (EVERYTHING,))
        if scheme.lower() != b"bearer" or not token:
            raise self._unauthorized("The request has no bearer token.")
        try:
            caller = await self._decode(token)
        except jwt.ExpiredSignatureError:
            raise self._unauthorized("The token has expired.") from None
        except jwt.InvalidAudienceError:
            raise self._unauthorized(f"The token is for another audience than {self._public.geturl()}.") from None
        except (jwt.PyJWTError, TypeError):
            raise self._unauthorized("The token is not valid here, or its caller has no grant.") from None
        if not caller.grants and caller.name != OPERATOR:
            raise Refused(403, f"{caller.name} has no grant here; add it to spec.access.", caller=caller.name)
        return caller

    async def _decode(self, token: bytes) -> Caller:
        access = self._access
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        issuer, key_id = unverified["payload"].get("iss"), unverified["header"].get("kid")
        if issuer in access.signers:
            claims = _claims(token, map(tokens.public_key, access.signers[issuer]), [access.audience])
            if claims["exp"] > time.time() + 2 * tokens.LIFETIME:
                raise jwt.InvalidTokenError
            name = issuer
        elif access.cluster and issuer == access.cluster.issuer:
            claims = _claims(token, _keys(access.cluster.jwks, key_id), [access.audience, self._public.geturl()])
            name = "serviceaccount:" + claims["sub"].removeprefix("system:serviceaccount:").replace(":", "/")
        else:
            return await self._person(token, issuer, key_id)
        return Caller(name, access.grants.get(name, ()), claims["exp"] + CLOCK_SKEW)

    async def _person(self, token: bytes, issuer: object, key_id: str | None) -> Caller:
        entries = [people for people in self._access.people if people.issuer == issuer]
        if not entries:
            raise jwt.InvalidIssuerError
        jwks = await self._issuers.get(entries[0], key_id)
        claims = _claims(token, _keys(jwks, key_id), [people.audience for people in entries])
        grants = tuple(people.grant for people in entries if _admits(people, claims))
        return Caller(f"oidc:{issuer}#{claims['sub']}", grants, claims["exp"] + CLOCK_SKEW)

    def _unauthorized(self, message: str) -> Refused:
        metadata = f"{self._public.scheme}://{self._public.netloc}{METADATA_PATH}{self._public.path}"
        return Refused(401, message, f'Bearer resource_metadata="{metadata}"' if self._access.people else "Bearer")


def _keys(jwks: Json, key_id: str | None) -> list[Any]:
    return [key.key for key in jwt.PyJWKSet.from_dict(jwks).keys if key_id in (None, key.key_id)]


def _claims(token: bytes, keys: Iterable[Any], audiences: list[str]) -> Json:
    for key in keys:
        try:
            return jwt.decode(
                token, key, _ASYMMETRIC, {"require": ["exp", "sub"]}, audience=audiences, leeway=CLOCK_SKEW
            )
        except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
            continue
    raise jwt.InvalidSignatureError


def _strings(claim: object) -> list[str]:
    return [value for value in (claim if isinstance(claim, list) else [claim]) if isinstance(value, str)]


def _admits(people: People, claims: Json) -> bool:
    names = _strings([claims["sub"], claims.get("email") if claims.get("email_verified") is True else None])
    return people.audience in _strings(claims["aud"]) and (
        any(matches(name, people.subjects) for name in names)
        or any(matches(group, people.groups) for group in _strings(claims.get(people.groups_claim)))
    )
