"""The signing keys of OIDC issuers."""

import asyncio
import json
import logging
import time
import urllib.request

from toolfleet_api.config import Host, Json, People
from toolfleet_runtime import tls
from toolfleet_runtime.asgi import HttpError

log = logging.getLogger(__name__)
MAX_AGE = 600
MIN_AGE = 5  # a made-up key id must not turn into a request to the issuer


class IssuerKeys:
    """Fetched when first needed and when a key is unknown. While an issuer is down, its last keys serve."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._sets: dict[str, tuple[float, Json]] = {}
        self._lock = asyncio.Lock()

    async def get(self, people: People, key_id: str | None) -> Json:
        async with self._lock:
            fetched, jwks = self._sets.get(people.issuer, (0, {"keys": []}))
            known = any(key_id in (None, key.get("kid")) for key in jwks["keys"])
            if time.time() - fetched > (MAX_AGE if known else MIN_AGE):
                try:
                    jwks = {"keys": list(map(dict, await asyncio.to_thread(self._fetch, people)))}
                except (OSError, ValueError, KeyError, TypeError) as error:
                    log.warning("Cannot read the keys of %s: %r", people.issuer, error)
                self._sets[people.issuer] = (time.time(), jwks)
        if not jwks["keys"]:
            raise HttpError(503, f"The keys of {people.issuer} cannot be read; this pod's log says why.")
        return jwks

    def _fetch(self, people: People) -> list[Json]:
        def get(url: str) -> Json:
            if not url.startswith("https://"):
                raise ValueError("the keys are not served over HTTPS")
            with urllib.request.urlopen(url, timeout=5, context=tls.outside(self._host)) as response:
                return dict(json.loads(response.read(1 << 20)))

        url = people.jwks_url or get(f"{people.issuer.rstrip('/')}/.well-known/openid-configuration")["jwks_uri"]
        return list(get(url)["keys"])
