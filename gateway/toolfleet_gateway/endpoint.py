"""One HTTP request to /mcp: who sends it, which session and replica it belongs to, and what it carries."""

import asyncio
from typing import TYPE_CHECKING

import msgspec

from toolfleet_api.config import USER_HEADER
from toolfleet_gateway.bridge import STATE_PREFIX, paused_state
from toolfleet_gateway.calls import Call, Client, declared
from toolfleet_gateway.exchange import Exchange
from toolfleet_gateway.messages import MAX_DEPTH, Message, check_depth, encode, field, parse
from toolfleet_gateway.replicas import Home
from toolfleet_gateway.sessions import Session, no_session
from toolfleet_gateway.streams import Stream
from toolfleet_gateway.wire import spawn
from toolfleet_runtime import mcp
from toolfleet_runtime.asgi import AT_ONCE, Receive, Scope, Send, hang_up
from toolfleet_runtime.callers import Caller
from toolfleet_runtime.mcp import RpcError

if TYPE_CHECKING:
    from toolfleet_gateway.service import Gateway

MAX_BATCH = 100
MAX_USER = 256
SSE_QUERY = b"session="
_USER = USER_HEADER.lower().encode()
_KEPT_AT_HOME = ("resources/subscribe", "resources/unsubscribe")


class Request:
    __slots__ = (
        "_body",
        "_caller",
        "_gateway",
        "_headers",
        "_owner",
        "_receive",
        "_scope",
        "_send",
        "_session",
        "_stream",
        "id",
    )

    def __init__(
        self,
        gateway: "Gateway",
        caller: Caller,
        scope: Scope,
        headers: dict[bytes, bytes],
        receive: Receive,
        send: Send,
    ) -> None:
        self._gateway, self._caller, self._scope, self._headers = gateway, caller, scope, headers
        self._receive, self._send = receive, send
        self._owner = caller.name, headers.get(_USER, b"")
        self._stream = Stream(send, headers.get(b"accept", b"").find(b"text/event-stream") >= 0, scope.get(AT_ONCE))
        self._session: Session | None = None
        self._body = b""
        self.id: int | str | None = None

    async def serve(self) -> None:
        if len(self._owner[1]) > MAX_USER:
            raise RpcError(mcp.INVALID_REQUEST, f"{USER_HEADER} is longer than {MAX_USER} bytes.", status=400)
        method = self._scope["method"]
        if method != "POST":
            return await self._stream_or_end(method)
        admission = self._gateway.admission
        self._body, held = await admission.read(self._headers, self._receive)
        try:
            if len(self._body) > 2 * MAX_DEPTH:
                check_depth(self._body)
            if self._body[:1] != b"{" and self._body.lstrip().startswith(b"["):
                return await self._batch()
            return await self._single(parse(self._body))
        finally:
            if held:
                admission.release(held)
                self._gateway.sweeper.spent(held)

    def _find_session(self) -> Session | None:
        query = self._scope["query_string"]
        name = query[len(SSE_QUERY) :] if query.startswith(SSE_QUERY) else self._headers.get(b"mcp-session-id")
        session = self._session = self._gateway.sessions.find(name, self._owner) if name else None
        if session and session.watcher:
            self._gateway.subscriptions.of_session(self._client(), self._headers)
        return session

    def _client(self) -> Client:
        return Client(
            self._caller, self._owner, False, self._session.capabilities if self._session else {}, self._session
        )

    async def _sent_home(self, stateful: bool) -> bool:
        """Whether the session's own replica has answered. Without it, only a session that had a process is lost."""
        session, gateway = self._session, self._gateway
        if not session or session.home == gateway.replicas.home:
            return False
        bound = gateway.config.isolation == "session" or self._scope["query_string"].startswith(SSE_QUERY)
        if (bound or stateful or session.capabilities) and await self._forward(session.home):
            return True
        if bound:
            raise no_session()
        return False

    async def _forward(self, home: Home) -> bool:
        forwarding = spawn(self._gateway.replicas.forward(home, self._scope, self._body, self._send))
        leaving = spawn(hang_up(self._receive))
        ends: list[asyncio.Task[object]] = [forwarding, leaving]
        if self._scope["method"] == "GET":
            ends.append(spawn(self._gateway.draining.wait()))
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        for task in ends:
            task.cancel()
        await asyncio.wait([forwarding])
        return forwarding.cancelled() or forwarding.result()

    async def _single(self, message: Message) -> None:
        self.id = message.id
        call = self._call(message)
        client, session = call.client, call.client.session
        if (
            session
            and session.home != self._gateway.replicas.home
            and await self._sent_home(self._is_stateful(message))
        ):
            return
        if client.modern and (state := paused_state(call)):
            signed = self._gateway.replicas.verify(self._owner, state.removeprefix(STATE_PREFIX).encode())
            if signed and signed[0] != self._gateway.replicas.home and await self._forward(signed[0]):
                return
        if message.id is None or message.method is None:
            self._note(message, client)
            await self._stream.finish(202, b"")
        elif session and session.sse:
            await self._stream.finish(202, b"")
            call.outlet = session
            session.put((await Exchange(self._gateway, call, None, self._receive).run())[1])
        else:
            status, answer = await Exchange(self._gateway, call, self._stream, self._receive).run()
            if call.outcome == "cancelled" and self._stream.write(b":\n\n"):
                answer = b""  # a cancelled request gets none
            opened = [(b"mcp-session-id", client.session.name)] if client.session and not session else ()
            await self._stream.finish(status, answer, opened)

    def _call(self, message: Message) -> Call:
        if message.jsonrpc != "2.0" or (message.method is None and message.result is None and not message.error):
            raise RpcError(
                mcp.INVALID_REQUEST, 'A message needs "jsonrpc": "2.0" and a method or a result.', status=400
            )
        if message.id is None and message.method is not None and not message.method.startswith("notifications/"):
            raise RpcError(mcp.INVALID_REQUEST, "A request needs an id that is a string or an integer.", status=400)
        call = Call(message, self._headers)
        call.check()
        call.outlet = self._stream
        if mcp.is_modern(self._headers, call.meta) and (call.method != "initialize" or mcp.VERSION_KEY in call.meta):
            call.client = Client(self._caller, self._owner, True, declared(call.meta.get(mcp.CAPABILITIES_KEY)))
        else:
            if call.method != "initialize" or self._scope["query_string"]:
                self._find_session()
            call.client = self._client()
        return call

    def _is_stateful(self, message: Message) -> bool:
        if message.method == "notifications/cancelled":
            return self._session is not None and _cancelled_id(message) not in self._session.calls
        return message.method in _KEPT_AT_HOME

    def _note(self, message: Message, client: Client) -> None:
        """A notification, or the answer to a request of the server."""
        if not (session := client.session):
            return
        pool = self._gateway.relay.supervisor.pool
        if message.method is None:
            session.answered(message)
        elif message.method == "notifications/cancelled":
            if cancel := session.calls.get(_cancelled_id(message)):
                cancel()
        elif message.method.startswith("notifications/") and message.method != "notifications/initialized":
            worker = pool.workers.get(pool.key(client))
            if worker and not worker.link.shared and not worker.link.modern:
                worker.link.wire.send(encode(message))

    async def _batch(self) -> None:
        """Only 2025-03-26 has them."""
        try:
            members = msgspec.json.decode(self._body, type=list[msgspec.Raw])
        except ValueError as error:
            raise RpcError(mcp.PARSE_ERROR, f"This is not JSON: {error}.", status=400) from None
        if not 0 < len(members) <= MAX_BATCH or mcp.is_modern(self._headers, {}):
            raise RpcError(
                mcp.INVALID_REQUEST, f"A batch needs MCP 2025-03-26, and 1 to {MAX_BATCH} messages.", status=400
            )
        self._find_session()
        if not await self._sent_home(stateful=True):
            answers = list(filter(None, await asyncio.gather(*(self._member(bytes(member)) for member in members))))
            await self._stream.finish(200 if answers else 202, b"[%b]" % b",".join(answers) if answers else b"")

    async def _member(self, data: bytes) -> bytes | None:
        message = Message()
        try:
            call = self._call(message := parse(data))
            if message.id is not None and message.method is not None:
                return (await Exchange(self._gateway, call, None, self._receive).run())[1]
        except RpcError as error:
            return error.reply(message.id)
        self._note(message, call.client)
        return None

    async def _stream_or_end(self, method: str) -> None:
        gateway, session = self._gateway, self._find_session()
        old_transport = method == "GET" and not session and b"text/event-stream" in self._headers.get(b"accept", b"")
        old_transport &= self._scope["path"] == "/sse" or b"mcp-protocol-version" not in self._headers
        if not old_transport and not (session and method in ("GET", "DELETE")):
            raise RpcError(mcp.INVALID_REQUEST, "Send MCP messages with POST.", status=405)
        if await self._sent_home(stateful=True):
            return None
        if session and method == "DELETE":
            session.end()
            return await self._stream.finish(200, b"")
        opening = b":\n\n"
        if not session:
            session = self._session = gateway.sessions.open(self._owner, {})
            session.sse = True
            opening = b"event: endpoint\ndata: /mcp?%b%b\n\n" % (SSE_QUERY, session.name)
        stream = Stream(self._send, events=True)
        try:
            await gateway.subscriptions.hold(
                gateway.subscriptions.of_session(self._client(), self._headers), stream, self._receive, opening
            )
        finally:
            if session.sse:
                session.end()
        return await stream.finish(200, b"")


def _cancelled_id(message: Message) -> int | str | None:
    request_id = field(message.params, "requestId")
    return request_id if isinstance(request_id, int | str) else None
