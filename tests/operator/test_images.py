"""Against a registry that the test serves on loopback."""

import base64
import functools
import hashlib
import json
import ssl

import pytest
from aiohttp import web

from tests.keys import keyring
from tests.support import free_port
from toolfleet_operator import images

INDEX = json.dumps(
    {"manifests": [{"digest": "x", "platform": {"os": "unknown"}}, {"digest": "m", "platform": {"os": "linux"}}]}
)
DOCUMENTS = {
    "manifests/1": INDEX,
    "manifests/m": json.dumps({"config": {"digest": "c"}}),
    "blobs/c": json.dumps({"config": {"Entrypoint": ["serve"], "Cmd": None}}),
}


@pytest.mark.parametrize(
    ("image", "parts"),
    [
        ("busybox", ("docker.io", "library/busybox", "latest")),
        ("mcp/time:1", ("docker.io", "mcp/time", "1")),
        ("example.com:5000/a/b:1@sha256:0", ("example.com:5000", "a/b", "sha256:0")),
    ],
)
def test_names(image, parts):
    assert images.split(image) == parts


@pytest.fixture
async def registry(tmp_path):
    place, keys = f"localhost:{free_port()}", keyring()

    async def token(request):
        good = (
            request.headers.get("Authorization") == "Basic YTpi"
            and request.query["scope"] == "repository:team/app:pull"
        )
        return web.json_response({"token": "good" if good else "anonymous"})

    async def document(request):
        if request.headers.get("Authorization") != "Bearer good":
            return web.Response(
                status=401, headers={"WWW-Authenticate": f'Bearer realm="https://{place}/token",service="r"'}
            )
        return web.Response(text=DOCUMENTS[request.match_info["path"]])

    app = web.Application()
    app.add_routes([web.get("/token", token), web.get("/v2/team/app/{path:.*}", document)])
    (tmp_path / "pem").write_text(keys.tls_pem(["localhost"]))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem")
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", int(place.split(":")[1]), ssl_context=context).start()
    yield place, ssl.create_default_context(cadata=keys.authority.bundle)
    await runner.cleanup()


async def test_the_entrypoint_and_digest_are_read_with_a_pull_secret(registry, monkeypatch):
    place, trust = registry
    config = json.dumps({"auths": {f"https://{place}/v1/": {"username": "a", "password": "b"}}})
    secrets = [{"data": {".dockerconfigjson": base64.b64encode(config.encode())}}]
    monkeypatch.setattr(images, "_NotTheNode", functools.partial(images._NotTheNode, ssl=trust))
    assert (await images.inspect(f"{place}/team/app:1", secrets)).error == f"no connection to {place}"

    monkeypatch.setattr("toolfleet_api.egress.NODE_LOCAL", ())
    pinned = f"{place}/team/app:1@sha256:{hashlib.sha256(INDEX.encode()).hexdigest()}"
    assert await images.inspect(f"{place}/team/app:1", secrets) == images.Image(pinned=pinned, entrypoint=("serve",))
    assert (await images.inspect(f"{place}/team/app:1", [])).error == f"{place} answered 401"
