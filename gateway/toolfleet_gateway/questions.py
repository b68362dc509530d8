"""The requests that a legacy server makes of its client: sampling, elicitation and roots.

On stdio such a request names no call. So that it cannot reach the wrong client, clients that share a process take
turns with any tool that may ask, and a request whose call is still in doubt is refused.
"""

import asyncio
import time
from typing import TYPE_CHECKING

from toolfleet_api.config import Json
from toolfleet_gateway.calls import Call
from toolfleet_gateway.messages import Message, encode, notification
from toolfleet_gateway.wire import spawn
from toolfleet_runtime.mcp import INTERNAL_ERROR, METHOD_NOT_FOUND, RpcError, reply

if TYPE_CHECKING:
    from toolfleet_gateway.link import Link

TURN = 2  # seconds that a call waits for its turn before it goes ahead
PATIENCE = 3600  # seconds for an answer
MAX_OPEN = 64
_UNSURE = "Several clients have calls in this process, so the gateway cannot tell whom to ask. Set isolation: session."


class Questions:
    def __init__(self, link: "Link", capabilities: Json) -> None:
        self.capabilities = capabilities
        self._link = link
        self._asks: dict[str | None, bool] = {}  # by tool, once known
        self._open: dict[object, asyncio.Task[None]] = {}
        self._waiting: list[Message] = []  # for the next call
        self._roots_of: object = None

    def _suspects(self) -> list[Call]:
        return [call for call in self._link.calls() if not call.asking and self._asks.get(call.name, True)]

    async def take_turn(self, call: Call) -> None:
        deadline = time.monotonic() + (0 if self._link.wire.streams else TURN)
        while self._asks.get(call.name, True) and time.monotonic() < deadline:
            if all(other.party is call.party for other in self._suspects()):
                return
            await asyncio.sleep(0.005)

    def begin(self, call: Call) -> None:
        if (session := call.client.session) and "roots" in self.capabilities:
            if self._roots_of not in (None, session):
                self._link.wire.send(notification("notifications/roots/list_changed"))
            self._roots_of = session
        waiting, self._waiting = self._waiting, []
        for message in waiting:
            self.put(message, call)

    def finish(self, call: Call) -> None:
        if call.listed:
            self._asks[call.name] = call.asked or self._asks.get(call.name, False)

    def put(self, message: Message, call: Call | None) -> None:
        try:
            self._route(message, call)
        except RpcError as error:
            self._link.wire.send(error.reply(message.id))

    def _route(self, message: Message, call: Call | None) -> None:
        method = message.method or ""
        if method == "ping":
            return self._link.wire.send(reply(message.id, {}))
        group = method.partition("/")[0]
        if not self.capabilities or (group in ("sampling", "elicitation", "roots") and group not in self.capabilities):
            raise RpcError(METHOD_NOT_FOUND, "The client has not declared this capability, or the process is shared.")
        if len(self._open) + len(self._waiting) >= MAX_OPEN or message.id in self._open:
            raise RpcError(INTERNAL_ERROR, "Too many requests are waiting for the client.")
        calls = [call] if call else self._suspects() or self._link.calls()
        if not calls and group == "roots":
            return self._waiting.append(message)
        if len({call.party for call in calls}) > 1:
            raise RpcError(INTERNAL_ERROR, _UNSURE)
        if not calls or not (call := calls[-1]).ask:
            raise RpcError(INTERNAL_ERROR, "No client is in a call that could carry this request.")
        answer = call.ask(method, message.params)
        call.asked, call.asking = True, call.asking + 1
        self._open[message.id] = spawn(self._return(message.id, call, answer))
        return None

    async def _return(self, request_id: int | str | None, call: Call, answer: asyncio.Future[Message]) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                said = await answer
            await self.take_turn(call)
            self._link.wire.send(encode(Message("2.0", request_id, result=said.result, error=said.error)))
        except (RpcError, TimeoutError):
            self._link.wire.send(RpcError(INTERNAL_ERROR, "The client did not answer.").reply(request_id))
        finally:
            call.asking -= 1
            del self._open[request_id]

    def withdraw(self, request_id: object) -> None:
        if isinstance(request_id, int | str) and (task := self._open.get(request_id)):
            asyncio.get_running_loop().call_soon(task.cancel)  # once it has started, so that it cleans up

    def close(self) -> None:
        for request_id in self._open:
            self.withdraw(request_id)
