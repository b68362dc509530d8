"""Legacy sessions, with no store: the signed id says all that another replica needs to know."""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from toolfleet_api.config import Json
from toolfleet_gateway.calls import Outlet, Owner
from toolfleet_gateway.messages import Fields, Message, encode, notification
from toolfleet_gateway.replicas import Home, Replicas
from toolfleet_runtime.mcp import INTERNAL_ERROR, INVALID_PARAMS, NO_SESSION, RpcError

if TYPE_CHECKING:
    from toolfleet_gateway.watchers import Watcher

REMEMBERED = 4096
MAX_CAPABILITIES = 2048  # bytes


class Session:
    def __init__(
        self, name: bytes, owner: Owner, home: Home, capabilities: Json, ended: Callable[["Session"], None]
    ) -> None:
        self.name, self.owner, self.home, self.capabilities = name, owner, home, capabilities
        self.level: str | None = None
        self.watcher: Watcher | None = None
        self.calls: dict[int | str | None, Callable[[], object]] = {}  # how to cancel each
        self.sse = False  # the transport of 2024-11-05, where every answer goes to the one stream
        self.over = False
        self._ended = ended
        self._questions: dict[int | str | None, asyncio.Future[Message]] = {}

    def put(self, data: bytes) -> bool:
        return bool(self.watcher and self.watcher.stream and self.watcher.stream.put(data))

    def ask(self, outlet: Outlet, method: str, params: Fields | None) -> asyncio.Future[Message]:
        request_id = secrets.randbits(31)
        question = encode(Message("2.0", request_id, method, params))
        if not (outlet.put(question) or self.put(question)):
            raise RpcError(INTERNAL_ERROR, f"The server needs {method}, but the client accepts no event stream.")

        def settled(answer: asyncio.Future[Message]) -> None:
            del self._questions[request_id]
            if answer.cancelled():
                withdrawal = notification("notifications/cancelled", {"requestId": request_id})
                _ = outlet.put(withdrawal) or self.put(withdrawal)

        answer = self._questions[request_id] = asyncio.get_running_loop().create_future()
        answer.add_done_callback(settled)
        return answer

    def answered(self, message: Message) -> None:
        if (answer := self._questions.get(message.id)) and not answer.done():
            answer.set_result(message)

    def end(self) -> None:
        if not self.over:
            self.over = True
            for cancel in list(self.calls.values()):
                cancel()
            self._ended(self)


class Sessions:
    def __init__(self, replicas: Replicas, ended: Callable[[Session], None]) -> None:
        self._replicas, self._ended = replicas, ended
        self._known: OrderedDict[bytes, Session] = OrderedDict()

    def open(self, owner: Owner, capabilities: Json) -> Session:
        if len(content := encode(capabilities)) > MAX_CAPABILITIES:
            raise RpcError(INVALID_PARAMS, f"The capabilities are larger than the limit of {MAX_CAPABILITIES} bytes.")
        name = self._replicas.sign(owner, content)
        return self._remember(Session(name, owner, self._replicas.home, capabilities, self._ended))

    def find(self, name: bytes, owner: Owner) -> Session:
        if session := self._known.get(name):
            self._known.move_to_end(name)
        elif signed := self._replicas.verify(owner, name):
            session = self._remember(Session(name, owner, signed[0], msgspec.json.decode(signed[1]), self._ended))
        if not session or session.over or session.owner != owner:
            raise no_session()
        return session

    def _remember(self, session: Session) -> Session:
        if len(self._known) >= REMEMBERED:
            for old in self._known.values():
                if not old.calls and not (old.watcher and old.watcher.stream):
                    self._known.pop(old.name).end()
                    break
        self._known[session.name] = session
        return session


def no_session() -> RpcError:
    return RpcError(NO_SESSION, "The session has ended. Send initialize again.", status=404)
