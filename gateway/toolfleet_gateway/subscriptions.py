"""The requests with which clients of either era ask to be told of changes."""

import asyncio
import contextlib
import time

from toolfleet_gateway.calls import Call, Client
from toolfleet_gateway.limits import Admission
from toolfleet_gateway.messages import Fields, ServerError, field, notification
from toolfleet_gateway.policy import may_read
from toolfleet_gateway.relay import Relay, refuse
from toolfleet_gateway.streams import Stream
from toolfleet_gateway.watchers import MAX_URIS, SECTIONS, Watcher, Watchers
from toolfleet_gateway.wire import spawn
from toolfleet_gateway.worker import CHANGES
from toolfleet_runtime import mcp
from toolfleet_runtime.asgi import HttpError, Receive
from toolfleet_runtime.callers import Doorkeeper
from toolfleet_runtime.mcp import RpcError

MAX_STREAMS = 4096


class Subscriptions:
    def __init__(self, watchers: Watchers, relay: Relay) -> None:
        self._watchers, self._relay = watchers, relay
        self._admission = Admission(MAX_STREAMS, "event streams")
        self._draining = False

    def of_session(self, client: Client, headers: dict[bytes, bytes]) -> Watcher:
        assert client.session
        watcher = client.session.watcher = client.session.watcher or Watcher(client, headers)
        watcher.headers, watcher.seen = headers, time.monotonic()
        self._watchers.all.add(watcher)
        return watcher

    async def change(self, call: Call) -> Fields:
        """`resources/subscribe` and `resources/unsubscribe`."""
        uri = call.name = str(field(call.params, "uri"))
        if not call.client.session:
            raise RpcError(mcp.INVALID_REQUEST, "A subscription needs a session. Send initialize first.")
        if not may_read(call.client.caller, uri):
            raise refuse(call, "resources", uri)
        watcher = self.of_session(call.client, call.headers)
        await self._want(
            watcher, watcher.uris | {uri} if call.method == "resources/subscribe" else watcher.uris - {uri}
        )
        return {}

    async def _want(self, watcher: Watcher, uris: set[str]) -> None:
        if len(uris) > MAX_URIS or any(len(uri) > 8192 for uri in uris):
            raise RpcError(mcp.INVALID_PARAMS, f"The limit is {MAX_URIS} subscriptions, of 8192 characters each.")
        supervisor = self._relay.supervisor
        await supervisor.wait()
        worker = await supervisor.pool.worker(watcher.client)
        before, watcher.uris = watcher.uris, uris
        try:
            await supervisor.subscribe(supervisor.pool.key(watcher.client), worker)
        except BaseException:
            watcher.uris = before
            raise

    async def listen(self, call: Call, stream: Stream, receive: Receive) -> None:
        """`subscriptions/listen`."""
        wanted = field(call.params, "notifications")
        if not isinstance(wanted, dict) or not isinstance(uris := wanted.get("resourceSubscriptions") or [], list):
            raise RpcError(mcp.INVALID_PARAMS, "params.notifications must be a subscription filter.")
        sections = tuple(section for section, flag in CHANGES.items() if wanted.get(flag) is True)
        watcher = Watcher(call.client, call.headers, sections, request_id=call.id)
        self._watchers.all.add(watcher)
        try:
            if granted := {uri for uri in uris if isinstance(uri, str) and may_read(call.client.caller, uri)}:
                with contextlib.suppress(ServerError):  # the acknowledgement says what is honoured
                    await self._want(watcher, granted)
            honoured: Fields = {CHANGES[section]: True for section in sections}
            honoured |= {"resourceSubscriptions": sorted(watcher.uris)} if watcher.uris else {}
            params = {"notifications": honoured, "_meta": {mcp.SUBSCRIPTION_KEY: call.id}}
            await self.hold(
                watcher,
                stream,
                receive,
                b"data: %b\n\n" % notification("notifications/subscriptions/acknowledged", params),
            )
        finally:
            self.drop(watcher)

    async def hold(self, watcher: Watcher, stream: Stream, receive: Receive, opening: bytes) -> None:
        """Until the client leaves, or the gateway ends the stream."""
        caller = watcher.client.caller.name
        self._admission.enter(caller)
        self._end(watcher)
        watcher.stream, stream.ended = stream, asyncio.Event()
        stream.write(opening)
        attendant = spawn(stream.attend(receive, stream.ended.set))
        try:
            if not self._draining:
                await stream.ended.wait()
        finally:
            attendant.cancel()
            self._admission.leave(caller)
            if watcher.stream is stream:
                watcher.stream, watcher.seen = None, time.monotonic()

    def _end(self, watcher: Watcher) -> None:
        if watcher.stream and watcher.stream.ended:
            watcher.stream.ended.set()

    def drop(self, watcher: Watcher) -> None:
        self._end(watcher)
        self._watchers.all.discard(watcher)
        supervisor = self._relay.supervisor
        key = supervisor.pool.key(watcher.client)
        if watcher.uris and (worker := supervisor.pool.workers.get(key)):
            spawn(supervisor.subscribe(key, worker))

    async def review(self, doorkeeper: Doorkeeper, tools_changed: bool) -> None:
        """After a new config: an open stream outlives no grant."""
        for watcher in list(self._watchers.all):
            try:
                caller = await doorkeeper.identify(watcher.headers)
            except HttpError:
                self._end(watcher)
                continue
            regranted, watcher.client.caller = caller.grants != watcher.client.caller.grants, caller
            self._watchers.lists_changed(SECTIONS if regranted else ["tools"] if tools_changed else [], [watcher])

    async def drain(self) -> None:
        """A stream of the old transport also carries answers, so it stays until they have been sent."""
        self._draining = True
        while streaming := [watcher for watcher in self._watchers.all if watcher.stream]:
            for watcher in streaming:
                if not (watcher.client.session and watcher.client.session.sse and watcher.client.session.calls):
                    self._end(watcher)
            await asyncio.sleep(0.05)
