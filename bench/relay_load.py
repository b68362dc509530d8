"""Callers that keep their connections, check every answer, and cost as little as Python allows."""

import asyncio
import itertools
import time

import httptools
import msgspec

from toolfleet_runtime import mcp

_ids = itertools.count(1)


class Connection(asyncio.Protocol):
    """One request at a time; each callback sends the next."""

    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpResponseParser(self)
        self.chunks, self.session, self.answered = [], None, None
        self.lost = asyncio.get_running_loop().create_future()

    def connection_lost(self, _):
        self.lost.set_result(None)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_header(self, name, value):
        if len(name) == 14 and name.lower() == b"mcp-session-id":
            self.session = value.decode()

    def on_body(self, body):
        self.chunks.append(body)

    def on_message_complete(self):
        body, self.chunks = b"".join(self.chunks), []
        self.answered(body)

    def prepare(self, headers):
        headers = headers | ({"mcp-session-id": self.session} if self.session else {})
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.head = f"POST /mcp HTTP/1.1\r\n{lines}content-length: ".encode()

    def post(self, body):
        self.transport.write(b"%b%d\r\n\r\n%b" % (self.head, len(body), body))

    async def ask(self, message):
        answer = asyncio.get_running_loop().create_future()
        self.answered = answer.set_result
        self.post(msgspec.json.encode({"jsonrpc": "2.0"} | message))
        return await asyncio.wait_for(answer, 60)


async def connect(port, token, modern=False, tls=None, tool="echo"):
    _, connection = await asyncio.get_running_loop().create_connection(Connection, "127.0.0.1", port, ssl=tls)
    headers = {
        "host": f"127.0.0.1:{port}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
    }
    headers |= {"authorization": token} if token else {}
    connection.tool, connection.meta = tool, {}
    if modern:
        connection.meta = {"_meta": {mcp.VERSION_KEY: mcp.MODERN, mcp.CAPABILITIES_KEY: {}}}
        connection.prepare(headers | mcp.routing_headers("tools/call", tool))
        return connection
    connection.prepare(headers)
    hello = {"protocolVersion": mcp.LEGACY[0], "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    await connection.ask({"id": next(_ids), "method": "initialize", "params": hello})
    connection.prepare(headers | {"mcp-protocol-version": mcp.LEGACY[0]})
    await connection.ask({"method": "notifications/initialized"})
    return connection


async def _keep_calling(connection, size, go_on):
    params = {"name": connection.tool, "arguments": {"text": "TEXT"}} | connection.meta
    before, after = msgspec.json.encode({"jsonrpc": "2.0", "method": "tools/call", "params": params})[1:].split(b"TEXT")
    done, padding, expected, count = asyncio.get_running_loop().create_future(), b"x" * (size - 16), b"", 0

    def send():
        nonlocal expected
        expected = b"%016d%b" % (number := next(_ids), padding)  # unique, since some relays mix up equal ids
        connection.post(b'{"id":%d,%b%b%b' % (number, before, expected, after))

    def answered(body):
        nonlocal count
        count += 1
        if not body.startswith(expected, body.find(expected[:16])) or b'"result"' not in body:
            done.set_exception(AssertionError(f"A wrong answer: {body[:300]}"))
        elif go_on():
            send()
        else:
            done.set_result(count)

    connection.answered = answered
    send()
    await asyncio.wait([done, connection.lost], return_when=asyncio.FIRST_COMPLETED)
    return done.result()


async def drive(connections, size=64, seconds=None, calls=None):
    """The calls made, and the seconds that they took."""
    began, made = time.perf_counter(), itertools.count(len(connections))

    def go_on():
        return next(made) < calls if calls else time.perf_counter() < began + seconds

    counts = await asyncio.gather(*(_keep_calling(connection, size, go_on) for connection in connections))
    return sum(counts), time.perf_counter() - began
