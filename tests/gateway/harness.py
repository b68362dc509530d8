"""A gateway in the test's own loop, and a client that speaks plain HTTP, so that it can also speak it badly."""

import asyncio
import contextlib
import itertools
import json

import msgspec

from tests.support import eventually, write_config
from toolfleet_api.config import TLS_FILE, USER_HEADER, Access
from toolfleet_gateway.framing import Events
from toolfleet_gateway.service import Gateway
from toolfleet_runtime import hosting, mcp, tokens
from toolfleet_runtime.admin import Admin

KEY = tokens.key_text(b"k" * 32)
AUDIENCE = "https://zoo.example/mcp"
EVERY_CAPABILITY = {"sampling": {}, "elicitation": {}, "roots": {}}


def access(**grants):
    signers = {name: (tokens.public_half(KEY),) for name in grants}
    return Access(audience=AUDIENCE, signers=signers, grants={name: (grant,) for name, grant in grants.items()})


class Failed(Exception):
    def __init__(self, error, status):
        super().__init__(error["message"])
        self.code, self.data, self.status = error["code"], error.get("data"), status


async def refusal(request):
    try:
        result = await request
    except Failed as error:
        return error
    raise AssertionError(f"It was answered: {result}")


class Running:
    def __init__(self, config, http, directory):
        self.service, self.http, self.stop = Gateway(config), http, asyncio.Event()
        self.url = f"{'https' if config.host.tls_name else 'http'}://{config.host.address}:{config.host.port}"
        if directory:
            write_config(directory, config)
            (directory / TLS_FILE).symlink_to(directory.parent / TLS_FILE)
        self.task = asyncio.create_task(hosting.serve(Admin(self.service, ""), directory, self.stop))

    async def client(self, era="modern", caller=None, user=None, capabilities=None):
        client = Client(self, era, caller, user, capabilities or {})
        if era != "modern":
            await client.initialize()
        return client

    def change(self, **fields):
        self.service.reconfigure(msgspec.structs.replace(self.service.config, **fields))

    async def problem(self, reason=None):
        """With a reason, it waits past the silence that a slow machine may report first."""

        def reported():
            now = self.service.report.problem
            return now and (reason in (None, now.reason) or "has not answered in MCP" not in now.message) and now

        return await eventually(reported)

    async def close(self):
        self.stop.set()
        await self.task


class Client:
    """It answers each question with its own `name` and the question's label."""

    def __init__(self, gateway, era, caller, user, capabilities):
        self.http, self.url, self.capabilities = gateway.http, f"{gateway.url}/mcp", capabilities
        self.modern, self.version = era == "modern", {"legacy": mcp.LEGACY[0]}.get(era, era)
        self.name, self.heard, self.ids = caller or user, [], itertools.count(1)
        self.headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        self.headers |= {"authorization": tokens.Signer(caller, KEY).authorization(AUDIENCE)} if caller else {}
        self.headers |= {USER_HEADER: user} if user else {}

    async def initialize(self):
        hello = {"protocolVersion": self.version, "capabilities": self.capabilities}
        self.about = await self.request("initialize", **hello, clientInfo={"name": "test", "version": "1"})
        await self.notify("notifications/initialized")

    def post(self, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps({"jsonrpc": "2.0"} | body).encode()
        return self.http.post(self.url, data=data, headers=self.headers | (headers or {}))

    async def notify(self, method, **params):
        async with self.post({"method": method, "params": params}) as response:
            assert response.status == 202

    async def messages(self, response):
        if response.content_type == "application/json":
            yield await response.json()
            return
        events = Events()
        async for chunk in response.content.iter_any():
            for _, data in events.feed(chunk):
                yield json.loads(data)

    def _answer(self, question):
        return {"by": self.name, "label": question["params"].get("label"), "method": question["method"]}

    async def once(self, method, headers=None, **params):
        if self.modern:
            envelope = {mcp.VERSION_KEY: mcp.MODERN, mcp.CAPABILITIES_KEY: self.capabilities}
            params["_meta"] = envelope | params.get("_meta", {})
            headers = mcp.routing_headers(method, params.get(mcp.NAMED_BY.get(method))) | (headers or {})
        request_id, result = next(self.ids), None
        async with self.post({"id": request_id, "method": method, "params": params}, headers) as response:
            if session := response.headers.get("mcp-session-id"):
                self.headers["mcp-session-id"] = session
            async for message in self.messages(response):
                if "error" in message:
                    raise Failed(message["error"], response.status)
                if "result" in message:
                    assert message["id"] == request_id
                    result = message["result"]
                else:
                    await self._hear(message)
        return result

    async def _hear(self, message):
        self.heard.append(message)
        if "id" in message:
            async with self.post({"id": message["id"], "result": self._answer(message)}) as response:
                assert response.status == 202

    async def request(self, method, **params):
        while (result := await self.once(method, **params)) and result.get("resultType") == "input_required":
            assert self.modern
            params["inputResponses"] = {key: self._answer(one) for key, one in result["inputRequests"].items()}
            params["requestState"] = result["requestState"]
        return result

    async def result(self, tool, _meta=None, /, **arguments):
        return await self.request("tools/call", name=tool, arguments=arguments, **({"_meta": _meta} if _meta else {}))

    async def call(self, tool, _meta=None, /, **arguments):
        """The text of the result, decoded if it is JSON."""
        text = (await self.result(tool, _meta, **arguments))["content"][0]["text"]
        with contextlib.suppress(ValueError):
            return json.loads(text)
        return text

    async def names(self, method="tools/list"):
        (items,) = (value for value in (await self.request(method)).values() if isinstance(value, list))
        return [item["name"] for item in items]

    async def watch(self, *uris):
        """The task that collects notifications, in the way of the client's era."""
        if self.modern:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": uris}
            task = asyncio.create_task(self.request("subscriptions/listen", notifications=wanted))
            await eventually(lambda: self.told("subscriptions/acknowledged"))
            return task
        for uri in uris:
            await self.request("resources/subscribe", uri=uri)
        return asyncio.create_task(self._collect(await self.http.get(self.url, headers=self.headers)))

    async def _collect(self, response):
        async with response:
            async for message in self.messages(response):
                await self._hear(message)

    def told(self, method):
        return [message.get("params", {}) for message in self.heard if message["method"] == f"notifications/{method}"]

    async def leave(self):
        async with self.http.delete(self.url, headers=self.headers) as response:
            assert response.status == 200
