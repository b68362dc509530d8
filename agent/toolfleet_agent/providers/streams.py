"""Reads a model's server-sent events, and passes its words on."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable

import httpx2
import msgspec

from toolfleet_agent.messages import to_json
from toolfleet_api.config import Json
from toolfleet_runtime.asgi import MAX_MESSAGE

OnText = Callable[[str], Awaitable[None]]
_DRAIN = 0.5


class Stream:
    """Words that arrived together go on together, before the next read: each write costs more than its event did."""

    def __init__(self, response: httpx2.Response, on_text: OnText) -> None:
        self._response, self._on_text = response, on_text
        self._unsent: list[str] = []

    def say(self, text: str) -> None:
        self._unsent.append(text)

    async def events(self) -> AsyncGenerator[Json]:
        response = self._response
        paced = httpx2.Response(200, headers=response.headers, content=self._reads(), request=response.request)
        events = aiter(httpx2.EventSource(paced, MAX_MESSAGE))
        async for event in events:
            if event.data.startswith("[DONE]"):
                break
            if event.data:
                decoded = msgspec.json.decode(event.data)
                if decoded.get("error"):
                    raise ConnectionError(to_json(decoded["error"]))
                yield decoded
        await self._flush()
        with contextlib.suppress(TimeoutError, httpx2.HTTPError):  # only a connection read to its end is used again
            async with asyncio.timeout(_DRAIN):
                await anext(events, None)

    async def _reads(self) -> AsyncIterator[bytes]:
        async for data in self._response.aiter_raw():
            yield data
            await self._flush()

    async def _flush(self) -> None:
        if self._unsent:
            text, self._unsent = "".join(self._unsent), []
            await self._on_text(text)
