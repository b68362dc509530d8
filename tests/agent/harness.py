"""Configs for agents before real gateways and the scripted model, and a client for them."""

import asyncio
import hashlib
import json
import sys

import httpx2
import openai
from msgspec.structs import replace

from tests.agent import shop
from tests.support import free_port, gateway_config, wait_until
from toolfleet_agent.service import AgentService
from toolfleet_api.config import EVERYTHING, Access, AgentConfig, Catalog, Host, ModelConfig, ServerTools, Stdio
from toolfleet_runtime import hosting, tokens
from toolfleet_runtime.admin import Admin

KEY = tokens.key_text(bytes(range(32)))
TOKEN = "local-token"
HTTP = httpx2.Client(trust_env=False, timeout=60, limits=httpx2.Limits(max_connections=None))
LONG = 600  # seconds: for what a test cuts short, and never waits for


def admitting(audience, *agents):
    """Access for the holder of TOKEN, and for the named agents."""
    callers = [f"agent:default/{name}" for name in agents]
    return Access(
        audience=audience,
        grants=dict.fromkeys(callers, (EVERYTHING,)),
        signers=dict.fromkeys(callers, (tokens.public_half(KEY),)),
        local_token_sha256=hashlib.sha256(TOKEN.encode()).hexdigest(),
    )


def shop_config(**fields):
    port = free_port()
    return gateway_config(
        name="shop",
        host=Host(port=port, secret=KEY),
        upstream=Stdio(command=(sys.executable, "-S", shop.__file__)),
        **{"access": admitting(f"http://127.0.0.1:{port}/mcp", "clerk", "boss")} | fields,
    )


def shop_tools(url, name="shop", **fields):
    return ServerTools(name=name, url=f"{url}/mcp", **{"catalog": Catalog(tools=shop.CATALOG["tools"])} | fields)


def model_config(url, provider="openai", **fields):
    return ModelConfig(provider=provider, base_url=url, **{"name": "scripted", "retries": 0} | fields)


def agent_config(model_url, state_dir=None, provider="openai", **fields):
    port = free_port()
    defaults = {
        "name": "clerk",
        "host": Host(port=port, state_dir=state_dir and str(state_dir)),
        "access": admitting(f"http://127.0.0.1:{port}", "boss"),
        "models": (model_config(model_url, provider),),
        "signing_key": KEY,
    }
    return AgentConfig(**defaults | fields)


def call(tool, **arguments):
    return {"call": tool, "with": arguments}


def script(*steps):
    return [{"role": "user", "content": json.dumps(steps)}]


def text(reply):
    return reply.choices[0].message.content


def streamed(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


class Client:
    """OpenAI's own client, before an agent."""

    def __init__(self, url, token=TOKEN):
        self.url = url
        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key=token, max_retries=0, http_client=HTTP)

    def send(self, messages, conversation=None, approvals=None, **options):
        extension = {"steps": True, "conversation": conversation, "approvals": approvals}
        create = self.openai.chat.completions.create
        return create(model="any", messages=messages, extra_body={"toolfleet": extension}, **options)

    def run(self, *steps, **options):
        return self.send(script(*steps), **options)

    def say(self, *steps, **options):
        return text(self.run(*steps, **options))

    def decide(self, pause, approved, **options):
        decisions = {approval["id"]: approved for approval in pause.toolfleet["approvals"]}
        return self.send([], pause.toolfleet["conversation"], decisions, **options)

    def stored(self, conversation, verb="GET"):
        return HTTP.request(verb, f"{self.url}/v1/conversations/{conversation}", headers=self.openai.auth_headers)


class InProcess(Client):
    """An agent on a loop in another thread, which starts far sooner than a process."""

    def __init__(self, config, loop):
        super().__init__(f"http://127.0.0.1:{config.host.port}")
        self._loop, self._stop = loop, asyncio.Event()
        self.service = self._on_loop(AgentService, config)
        self._serving = asyncio.run_coroutine_threadsafe(hosting.serve(Admin(self.service, ""), None, self._stop), loop)
        wait_until(lambda: self._on_loop(lambda: self.service.report.ready or self.service.report.problem))

    def _on_loop(self, function, *arguments):
        async def run():
            return function(*arguments)

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def change(self, **fields):
        self._on_loop(self.service.reconfigure, replace(self.service.config, **fields))

    def stop(self):
        """A future."""
        self._loop.call_soon_threadsafe(self._stop.set)
        return self._serving
