import time

import jwt
import pytest

from tests.keys import Issuer, generation, keyring
from toolfleet_api.config import Access, ClusterKeys, Grant, Host, People
from toolfleet_operator.keys import Keyring
from toolfleet_runtime import issuers
from toolfleet_runtime.asgi import HttpError
from toolfleet_runtime.callers import Doorkeeper
from toolfleet_runtime.tokens import Signer

URL, CLERK, READ = "https://stock.test/mcp", "agent:a/clerk", Grant(tools=("get_*",))


class Keys(issuers.IssuerKeys):
    """Reads the issuer's keys from memory, or fails as if it were down."""

    issuer = None

    def _fetch(self, people):
        if self.issuer is None:
            raise ConnectionError
        return self.issuer.jwks["keys"]


async def outcome(access, token, keys=None, **headers):
    sent = {b"authorization": token.encode()} | {name.encode(): value.encode() for name, value in headers.items()}
    try:
        return (await Doorkeeper(access, keys or Keys(Host(port=0))).identify(sent)).name
    except HttpError as error:
        return error.status


async def test_neighbouring_generations_trust_each_other_and_no_others():
    seeds = [generation() for _ in range(5)]
    rings = [Keyring(tuple(seeds[n : n + 3])) for n in range(3)]
    access = [Access(audience=URL, grants={CLERK: (READ,)}, signers={CLERK: r.public_keys("clerk")}) for r in rings]
    token = [Signer(CLERK, ring.secrets("clerk")[0]).authorization(URL) for ring in rings]
    assert [await outcome(one, token[0]) for one in access] == [CLERK, CLERK, 401]
    assert [await outcome(one, token[2]) for one in access] == [401, CLERK, CLERK]


@pytest.mark.parametrize(
    "token",
    [
        "",
        "Basic YTpi",
        "Bearer a.b.c",
        f"Bearer {jwt.encode({'iss': CLERK, 'sub': CLERK, 'aud': URL, 'exp': 2**31}, None, 'none')}",
        f"Bearer {jwt.encode({'iss': CLERK, 'sub': CLERK, 'aud': URL, 'exp': 2**31}, 'k' * 32, 'HS256')}",
        "Bearer eyJhbGciOiJFZERTQSJ9.eyJpc3MiOlsxXX0.AA",
    ],
)
async def test_malformed_and_unsigned_tokens_are_refused(token):
    access = Access(audience=URL, grants={CLERK: (READ,)}, signers={CLERK: keyring().public_keys("clerk")})
    assert await outcome(access, token) == 401


async def test_a_remembered_token_still_expires(monkeypatch):
    cluster = Issuer("https://cluster.test")
    access = Access(
        audience=URL,
        grants={"serviceaccount:ci/runner": (READ,)},
        cluster=ClusterKeys(issuer=cluster.url, jwks=cluster.jwks),
    )
    door = Doorkeeper(access, Keys(Host(port=0)))
    token = cluster.token(URL, sub="system:serviceaccount:ci:runner", exp=time.time() - 8)
    headers = {b"authorization": f"Bearer {token}".encode()}
    caller = await door.identify(headers)
    assert caller.allows("tools", "get_a") and not caller.allows("tools", "drop")
    monkeypatch.setattr("toolfleet_runtime.callers.CLOCK_SKEW", 0)
    later = time.time() + 5
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(HttpError, match="expired"):
        await door.identify(headers)


async def test_people_need_the_audience_and_a_verified_name_and_outlast_key_rotation(monkeypatch):
    monkeypatch.setattr(issuers, "MIN_AGE", -1)
    issuer, keys = Issuer("https://login.test"), Keys(Host(port=0))
    access = Access(
        audience=URL, people=(People(issuer=issuer.url, audience=URL, grant=READ, subjects=("*@example.com",)),)
    )
    sign_in = lambda audience=URL, verified=True: outcome(
        access, f"Bearer {issuer.token(audience, email='a@example.com', email_verified=verified)}", keys
    )
    assert await sign_in() == 503
    keys.issuer = issuer
    assert [await sign_in(), await sign_in("other"), await sign_in(verified=False)] == [
        "oidc:https://login.test#user-1",
        401,
        403,
    ]
    issuer.rotate()
    assert await sign_in() == "oidc:https://login.test#user-1"
    keys.issuer = None
    monkeypatch.setattr(issuers, "MAX_AGE", -1)
    assert await sign_in() == "oidc:https://login.test#user-1"


async def test_a_web_page_cannot_use_an_open_gateway():
    access = Access(open=True)
    assert await outcome(access, "", host="localhost:1", origin="http://127.0.0.1:2") == "local"
    assert await outcome(access, "", host="evil.test") == 403
    assert await outcome(access, "", host="localhost", origin="null") == 403
