"""The headers with which the gateway proves itself to a remote server."""

import asyncio
import base64
import contextlib
import fcntl
import logging
import math
import os
import re
import time
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote_plus

import aiohttp
import msgspec

from toolfleet_api.config import Http, OAuth, digest
from toolfleet_gateway.wire import Down, spawn

log = logging.getLogger(__name__)
REFUSED = "RemoteRefused"
RETRY_AFTER = 1  # seconds between requests to a token endpoint that fails
_KNOWN_ERRORS = re.compile(rb"invalid_(?:request|client|grant|scope|target)|unauthorized_client|unsupported_grant_type")


class Tokens(msgspec.Struct):
    access_token: str = ""
    expires_in: float | None = None
    refresh_token: str | None = None


def _secret(variable: str | None) -> str:
    value = os.environ.get(variable, "").strip() if variable else ""
    if variable and not (value and value.isprintable()):
        raise Down("BadSecret", f"The secret in {variable} is empty, or has a line break inside.")
    return value


class Credentials:
    def __init__(self, config: Http, state_dir: str | None) -> None:
        self._config, self._state_dir = config, state_dir
        self._token = self._unsaved = ""
        self._renew_at = self._expires = 0.0
        self._renewal: asyncio.Task[None] | None = None
        self._in_body = False  # the endpoint wants the client's secret in the form

    async def headers(self, http: aiohttp.ClientSession) -> dict[str, str]:
        headers = {header.name.lower(): header.value + _secret(header.env) for header in self._config.headers}
        if oauth := self._config.oauth:
            if self._unsaved:
                self._save(oauth)
            now = time.monotonic()
            if not self._renewal or (self._renewal.done() and now >= self._renew_at):
                self._renewal = spawn(self._renew(http, oauth))
            if now >= self._expires:
                await asyncio.shield(self._renewal)  # cut short, it could lose a rotated token
            headers["authorization"] = f"Bearer {self._token}"
        return headers

    def rejected(self, headers: dict[str, str]) -> bool:
        """Whether another attempt would carry another token."""
        if self._expires and headers.get("authorization") == f"Bearer {self._token}":
            self._renew_at = self._expires = 0
        return self._config.oauth is not None

    async def settle(self) -> None:
        if self._renewal:
            await asyncio.wait([self._renewal])

    async def _renew(self, http: aiohttp.ClientSession, oauth: OAuth) -> None:
        try:
            file = self._file(oauth)
            async with _locked(file.parent) if file else contextlib.nullcontext():
                tokens = await self._request(http, oauth)
                if oauth.refresh_token_env and tokens.refresh_token:
                    self._unsaved = tokens.refresh_token
                    self._save(oauth)
        finally:
            self._renew_at = time.monotonic() + RETRY_AFTER
        if not tokens.access_token or not tokens.access_token.isprintable():
            raise Down(REFUSED, "The token endpoint's answer has no access_token.")
        life, now = tokens.expires_in or math.inf, time.monotonic()
        self._token, self._renew_at, self._expires = tokens.access_token, now + life * 0.75, now + life * 0.95

    async def _request(self, http: aiohttp.ClientSession, oauth: OAuth) -> Tokens:
        form = {"grant_type": "client_credentials"} | ({"scope": " ".join(oauth.scopes)} if oauth.scopes else {})
        if oauth.refresh_token_env:
            form |= {"grant_type": "refresh_token", "refresh_token": self._unsaved or self._load(oauth)}
        status, body = await self._post(http, oauth, form | oauth.parameters)
        if status in (400, 401) and oauth.client_secret_env and b"invalid_grant" not in body:
            self._in_body = not self._in_body
            status, body = await self._post(http, oauth, form | oauth.parameters)
        if status >= 500 or status == 429:
            raise Down("Unreachable", f"The token endpoint is out of service (HTTP {status}).")
        if status != 200:
            error = f", {found[0].decode()}" if (found := _KNOWN_ERRORS.search(body)) else ""
            raise Down(REFUSED, f"The token endpoint refused (HTTP {status}{error}). Check spec.oauth.")
        try:
            return msgspec.json.decode(body, type=Tokens, strict=False)
        except ValueError:
            raise Down(REFUSED, "The token endpoint's answer is not an OAuth token response.") from None

    async def _post(self, http: aiohttp.ClientSession, oauth: OAuth, form: dict[str, str]) -> tuple[int, bytes]:
        secret, headers = _secret(oauth.client_secret_env), {"accept": "application/json"}
        if secret and not self._in_body:
            pair = f"{quote_plus(oauth.client_id)}:{quote_plus(secret)}"
            headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        else:
            form |= {"client_id": oauth.client_id} | ({"client_secret": secret} if secret else {})
        timeout = aiohttp.ClientTimeout(total=20)
        try:
            async with http.post(
                oauth.token_url, data=form, headers=headers, allow_redirects=False, timeout=timeout
            ) as answer:
                try:
                    return answer.status, await answer.content.readexactly(1 << 20)
                except asyncio.IncompleteReadError as whole:
                    return answer.status, whole.partial
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Down("Unreachable", f"The token endpoint cannot be reached ({type(error).__name__}).") from None

    def _file(self, oauth: OAuth) -> Path | None:
        """Named after the first token, so that a changed Secret starts afresh."""
        name = f"refresh-token-{digest(_secret(oauth.refresh_token_env))}"
        return Path(self._state_dir, name) if self._state_dir and oauth.refresh_token_env else None

    def _load(self, oauth: OAuth) -> str:
        file = self._file(oauth)
        return file.read_text() if file and file.exists() else _secret(oauth.refresh_token_env)

    def _save(self, oauth: OAuth) -> None:
        try:
            if file := self._file(oauth):
                _write_durably(file, self._unsaved)
                self._unsaved = ""
        except OSError as error:
            log.error("The rotated refresh token is not stored yet: %s", error)


@contextlib.asynccontextmanager
async def _locked(directory: Path) -> AsyncIterator[None]:
    """Commands in local mode share the stored token, and it works once."""
    if not os.access(directory, os.W_OK):
        raise Down("StorageFailed", f"{directory} is not writable, so a rotated refresh token would be lost.")
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.02)
        yield
    finally:
        os.close(descriptor)


def _write_durably(file: Path, text: str) -> None:
    draft = file.with_suffix(".new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as output:
        output.write(text)
        output.flush()
        os.fsync(output.fileno())
    draft.replace(file)
    directory = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
