"""Runs in a pod, and makes requests from there: one JSON line in, one out."""

import asyncio
import json
import ssl
import sys
import time
from collections import Counter

import aiohttp

from toolfleet_runtime import mcp

loads = {}


def connect(ca):
    tls = ssl.create_default_context(cadata=ca) if ca else True
    connector = aiohttp.TCPConnector(ssl=tls, limit=0)
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(120, sock_connect=10))


async def post(session, url, token, method, params):
    headers, body = mcp.stateless_request(method, params) if method else ({}, json.dumps(params))
    headers = {"content-type": "application/json"} | headers | ({"authorization": f"Bearer {token}"} if token else {})
    async with session.request("POST" if params is not None else "GET", url, headers=headers, data=body) as response:
        text = await response.text()
        body = json.loads(text) if text.startswith("{") else text
        return {"status": response.status, "headers": {k.lower(): v for k, v in response.headers.items()}, "body": body}


async def request(url, token, ca, method, params, times=1):
    async with connect(ca) as session:
        return await asyncio.gather(*(post(session, url, token, method, params) for _ in range(times)))


async def timed(url, token, ca, params, times):
    """The seconds that each of so many calls takes, one after the other."""
    seconds = []
    async with connect(ca) as session:
        for _ in range(times):
            started = time.perf_counter()
            assert "result" in (await post(session, url, token, "tools/call", params))["body"]
            seconds.append(time.perf_counter() - started)
    return seconds


async def dial(host, port):
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), 1)
    except OSError:
        return False
    writer.close()
    return True


async def certificate(host, port):
    return await asyncio.to_thread(ssl.get_server_certificate, (host, port), timeout=10)


async def sdk(url, token, ca, tool, arguments):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    verify, headers = ssl.create_default_context(cadata=ca), {"authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(verify=verify, headers=headers, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        names = [listed.name for listed in (await client.list_tools()).tools]
        result = await client.call_tool(tool, arguments)
        return {"tools": names, "error": bool(result.is_error), "text": result.content[0].text}


async def start_load(url, token, ca, params, callers, pause):
    """Calls over kept connections, with no retry, for at most 15 minutes."""
    outcomes, stop = Counter(), asyncio.Event()
    asyncio.get_running_loop().call_later(900, stop.set)

    async def caller():
        async with connect(ca) as session:
            while not stop.is_set():
                try:
                    body = (await post(session, url, token, "tools/call", params))["body"]
                    good = "result" in body and not body["result"].get("isError")
                    outcomes[f"ok {body['result']['content'][0]['text']}" if good else f"failed {body}"] += 1
                except (aiohttp.ClientError, TimeoutError) as error:
                    outcomes[f"failed {error!r}"] += 1
                await asyncio.sleep(pause)

    loads[url] = (outcomes, stop, asyncio.gather(*(caller() for _ in range(callers))))


async def read_load(url, stop=False):
    """The outcomes since the last reading."""
    outcomes, stopping, callers = loads[url]
    if stop:
        stopping.set()
        await callers
    taken = dict(outcomes)
    outcomes.clear()
    return taken


async def main():
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, arguments = json.loads(line)
        try:
            print(json.dumps({"value": await globals()[name](**arguments)}), flush=True)
        except Exception as error:
            print(json.dumps({"error": repr(error)}), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
