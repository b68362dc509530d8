"""HTTP servers, their habits, and the credentials for them."""

import asyncio
import base64
import json
import ssl
import time

import pytest
from aiohttp import web

from tests.gateway.certificate import self_signed
from tests.gateway.harness import refusal
from tests.servers import echo
from tests.support import eventually, free_port
from toolfleet_api.config import Header, Host, Http, OAuth
from toolfleet_gateway import pool, supervisor
from toolfleet_runtime import mcp


async def answer(request):
    message = await request.json()
    return web.json_response(
        {"jsonrpc": "2.0", "id": message["id"]} | echo.answer(message["method"], message["params"])
    )


async def test_a_server_that_checks_host_and_redirects_works_and_gets_its_headers(start, site, monkeypatch):
    monkeypatch.setenv("TOOLFLEET_SECRET_0", "key\n")
    paths = []

    async def handler(request):
        paths.append(request.path)
        if request.host != url.removeprefix("http://") or request.headers["x-key"] != "Key key" or request.cookies:
            return web.Response(status=421)
        response = (
            await answer(request)
            if request.path == "/mcp/"
            else web.Response(status=307, headers={"location": "/mcp/"})
        )
        response.set_cookie("visitor", "1")
        return response

    url, header = await site(handler), Header(name="X-Key", value="Key ", env="TOOLFLEET_SECRET_0")
    client = await (await start(upstream=Http(url=f"{url}/mcp", headers=(header,)))).client()
    client.headers["host"] = "localhost:1"
    assert await client.call("echo", text="hi") == "hi"
    assert paths.count("/mcp") == 1


async def test_a_private_ca_is_trusted_only_when_it_is_given(start, site, tmp_path):
    (tmp_path / "ca").write_text(self_signed(tmp_path / "key"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "key")
    upstream = Http(url=await site(answer, tls))
    assert "caBundleRef" in (await (await start(upstream=upstream, ready=False)).problem()).message
    gateway = await start(upstream=upstream, host=Host(port=free_port(), extra_ca_file=str(tmp_path / "ca")))
    assert await (await gateway.client()).call("echo", text="hi") == "hi"


async def test_credentials_do_not_follow_a_redirect_to_another_origin(start, site):
    visits = []
    elsewhere = await site(visits.append)

    async def handler(_):
        return web.Response(status=307, headers={"location": elsewhere})

    gateway = await start(
        upstream=Http(url=await site(handler), headers=(Header(name="x-key", value="k"),)), ready=False
    )
    assert "another origin" in (await gateway.problem()).message
    assert not visits


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (401, "RemoteRefused"),
        (404, "WrongTransport"),
        (200, "WrongTransport"),
        (502, "Unreachable"),
        (None, "Unreachable"),
    ],
)
async def test_a_problem_names_its_cause_and_quotes_no_secret(start, site, monkeypatch, status, reason):
    monkeypatch.setattr(supervisor, "STARTING", 0.2)

    async def handler(_):
        return web.Response(status=status, text="secret")

    url = await site(handler) if status else f"http://127.0.0.1:{free_port()}"
    problem = await (await start(upstream=Http(url=f"{url}/secret?key=secret"), ready=False)).problem(reason)
    assert (problem.reason, "secret" in problem.message) == (reason, False)


@pytest.mark.parametrize(("speaks", "hint"), [("sse", "to sse"), ("http", "to http")])
async def test_the_wrong_transport_comes_with_a_hint(start, http_zoo, speaks, hint):
    _, right = await http_zoo(speaks)
    problem = await (await start(upstream=Http(url=right.url, sse=not right.sse), ready=False)).problem()
    assert (problem.reason, hint in problem.message) == ("WrongTransport", True)


@pytest.mark.parametrize(("transport", "era"), [("http", "legacy"), ("http", "modern"), ("sse", "legacy")])
async def test_a_server_may_start_late_and_restart(start, http_zoo, monkeypatch, transport, era):
    monkeypatch.setattr(pool, "COOL_OFF", 0)
    port = free_port()
    upstream = Http(url=f"http://127.0.0.1:{port}/{transport}", sse=transport == "sse")
    gateway = await start(upstream=upstream, ready=False)
    process, _ = await http_zoo(transport, "--era", era, port=port)
    client = await gateway.client("legacy")
    assert (await refusal(client.call("crash"))).code == mcp.LOST
    process.wait()
    await http_zoo(transport, "--era", era, port=port)
    assert await client.call("echo", text="back") == "back"


async def test_each_caller_has_its_own_session_with_a_legacy_server(start):
    gateway = await start("--era", "legacy", transport="http")
    ann, bob = [await gateway.client("legacy", user=user) for user in ("ann", "bob")]
    await ann.request("resources/subscribe", uri="zoo://public/notes")
    assert [(await client.call("state"))["uris"] for client in (ann, bob)] == [["zoo://public/notes"], []]


async def test_a_stream_that_the_server_closes_on_purpose_is_resumed(start, site):
    later = []

    async def handler(request):
        if request.method != "POST":
            resumed = request.headers.get("last-event-id") == "7"
            return (
                web.Response(text=later.pop(), content_type="text/event-stream")
                if resumed
                else web.Response(status=405)
            )
        message = await request.json()
        if message["method"] == "server/discover" or "id" not in message:
            return web.Response(status=400 if "id" in message else 202)
        later.append(f"data: {(await answer(request)).text}\n\n")
        return web.Response(
            text="id: 7\nretry: 1\ndata:\n\n", content_type="text/event-stream", headers={"mcp-session-id": "s"}
        )

    assert await (await (await start(upstream=Http(url=await site(handler)))).client()).call("echo", text="hi") == "hi"


@pytest.mark.parametrize("status", [400, 404])
async def test_a_call_is_sent_again_only_if_the_server_has_forgotten_the_session(start, site, status):
    sessions, runs = [], []

    async def handler(request):
        if request.method != "POST":
            return web.Response(status=405)
        message = await request.json()
        error = {"jsonrpc": "2.0", "id": message.get("id"), "error": {"code": -32000, "message": "No such session."}}
        if message["method"] == "initialize":
            response = await answer(request)
            sessions.append(response.headers.setdefault("mcp-session-id", str(time.monotonic())))
            return response
        if request.headers.get("mcp-session-id") not in sessions:
            return web.json_response(error, status=status)
        if message["method"] == "tools/call":
            runs.append(message["params"]["arguments"]["text"])
            if runs[-1] == "fails":
                return web.json_response(error, status=status)
        return await answer(request) if "id" in message else web.Response(status=202)

    client = await (await start(upstream=Http(url=await site(handler)))).client()
    error = await refusal(client.call("echo", text="fails"))
    assert (error.code, runs) == (-32000, ["fails"])
    sessions.clear()
    assert (await client.call("echo", text="again"), runs) == ("again", ["fails", "again"])


async def test_the_same_holds_on_the_older_transport(start, site):
    streams, runs = {}, []

    async def handler(request):
        if request.method == "GET":
            stream = streams[name := str(time.monotonic())] = web.StreamResponse()
            stream.content_type = "text/event-stream"
            await stream.prepare(request)
            await stream.write(f"event: endpoint\ndata: /post?{name}\n\n".encode())
            await eventually(lambda: not request.transport or request.transport.is_closing())
            return stream
        message, stream = await request.json(), streams.get(request.query_string)
        text = message["params"]["arguments"]["text"] if message["method"] == "tools/call" else None
        runs.extend([text] if stream is not None and text else [])
        if stream is None or text == "fails":
            return web.Response(status=404)
        if "id" in message:
            await stream.write(f"data: {(await answer(request)).text}\n\n".encode())
        return web.Response(status=202)

    client = await (await start(upstream=Http(url=await site(handler), sse=True))).client()
    assert ("404" in str(await refusal(client.call("echo", text="fails"))), runs) == (True, ["fails"])
    streams.clear()
    assert (await client.call("echo", text="again"), runs) == ("again", ["fails", "again"])


class Provider:
    """A token endpoint that rotates refresh tokens, and the server that takes its access tokens."""

    def __init__(self, life=3600, basic=True):
        self.life, self.basic, self.issued, self.refresh, self.valid, self.forms = life, basic, 0, "first", set(), []

    async def handle(self, request):
        if request.path != "/token":
            return (
                await answer(request)
                if request.headers.get("authorization") in self.valid
                else web.Response(status=401)
            )
        self.forms.append(form := dict(await request.post()))
        pair = "Basic " + base64.b64encode(b"app:s%3Acret").decode()
        if not (request.headers.get("authorization") == pair if self.basic else form.get("client_secret") == "s:cret"):
            return web.json_response({"error": "invalid_client"}, status=401)
        if form.get("refresh_token", self.refresh) != self.refresh:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.issued += 1
        self.refresh = f"refresh-{self.issued}"
        self.valid.add(f"Bearer access-{self.issued}")
        return web.json_response(
            {"access_token": f"access-{self.issued}", "expires_in": self.life, "refresh_token": self.refresh}
        )


@pytest.fixture
def protected(start, site, monkeypatch, tmp_path):
    monkeypatch.setenv("SECRET", "s:cret\n")
    monkeypatch.setenv("REFRESH", "first\n")

    async def protected(provider, ready=True, **fields):
        url = await site(provider.handle)
        oauth = OAuth(token_url=f"{url}/token", client_id="app", client_secret_env="SECRET", **fields)
        host = Host(port=free_port(), state_dir=str(tmp_path))
        return await start(upstream=Http(url=url, oauth=oauth), host=host, ready=ready)

    return protected


@pytest.mark.parametrize("basic", [True, False])
async def test_client_credentials_renew_before_they_expire(protected, basic):
    provider = Provider(life=0.1, basic=basic)
    client = await (await protected(provider, scopes=("a", "b"), parameters={"audience": "api"})).client()

    async def renewed_twice():
        assert await client.call("echo", text="hi") == "hi"
        return provider.issued > 2

    await eventually(renewed_twice)
    assert provider.forms[-1].items() >= {"grant_type": "client_credentials", "scope": "a b", "audience": "api"}.items()


async def test_gateways_that_share_a_refresh_token_never_send_a_spent_one(protected):
    provider = Provider()
    gateways = await asyncio.gather(*(protected(provider, refresh_token_env="REFRESH") for _ in range(2)))
    clients = [await gateway.client() for gateway in gateways]
    provider.valid.clear()
    assert await asyncio.gather(*(client.call("echo", text="hi") for client in clients)) == ["hi", "hi"]
    assert [form["refresh_token"] for form in provider.forms] == ["first", "refresh-1", "refresh-2", "refresh-3"]


async def test_a_refresh_token_is_not_spent_where_its_successor_cannot_be_stored(protected, tmp_path):
    tmp_path.rmdir()
    provider = Provider()
    problem = await (await protected(provider, ready=False, refresh_token_env="REFRESH")).problem()
    assert (problem.reason, provider.forms) == ("StorageFailed", [])


async def test_a_rotated_refresh_token_survives_a_rush_and_a_restart(protected, monkeypatch, tmp_path):
    provider = Provider()
    gateway = await protected(provider, refresh_token_env="REFRESH")
    client = await gateway.client()
    provider.valid.clear()
    assert await asyncio.gather(*(client.call("echo", text="hi") for _ in range(10))) == ["hi"] * 10
    assert provider.issued == 2
    await gateway.close()
    await protected(provider, refresh_token_env="REFRESH")
    assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600]

    monkeypatch.setenv("REFRESH", "revoked")
    problem = await (await protected(provider, ready=False, refresh_token_env="REFRESH")).problem()
    assert (problem.reason, "invalid_grant" in problem.message) == ("RemoteRefused", True)
    assert json.dumps(provider.forms[-1]).count("revoked") == 1
