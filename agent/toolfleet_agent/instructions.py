"""The system prompt: the Agent's own text, then a server's prompt."""

import asyncio
import logging
import time

from toolfleet_agent import content, gateways
from toolfleet_agent.messages import cut
from toolfleet_agent.peers import Peers
from toolfleet_agent.tools import Origin
from toolfleet_api.config import AgentConfig, PromptRef
from toolfleet_api.text import inert, one_line
from toolfleet_runtime import mcp
from toolfleet_runtime.asgi import HttpError

log = logging.getLogger(__name__)
FRESH = 60  # seconds
MAX_LENGTH = 200_000


class Instructions:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._lock = asyncio.Lock()
        self._source: PromptRef | None = None
        self._text, self._fetched = "", 0.0

    async def get(self, config: AgentConfig) -> str:
        """While the server is down its last prompt serves. Without any, the Agent must not run."""
        if config.prompt is None:
            return config.instructions
        if self._source != config.prompt or not self._lock.locked():
            async with self._lock:
                if self._source != config.prompt or time.monotonic() > self._fetched + FRESH:
                    await self._refresh(config, config.prompt)
        return f"{config.instructions}\n\n{self._text}".strip()

    async def _refresh(self, config: AgentConfig, source: PromptRef) -> None:
        server, origin = next((s for s in config.servers if s.name == source.server), None), Origin()
        try:
            if server is None:
                raise mcp.RpcError(mcp.UNAVAILABLE, "it is not in the registry yet.")
            params = {"name": source.prompt, "arguments": source.arguments}
            result = await gateways.request(self._peers, server, "prompts/get", params, origin)
            texts = [content.of_block(message.get("content")) for message in content.listed(result, "messages")]
            if not any(texts):
                raise mcp.RpcError(mcp.INTERNAL_ERROR, "it is empty.")
            self._source, self._text = source, inert(cut("\n\n".join(texts), MAX_LENGTH))
        except mcp.RpcError as error:
            message = f"Cannot get the prompt {source.prompt} from {source.server}: {one_line(error.message)}"
            if self._source != source:
                raise HttpError(503, message) from None
            log.warning("%s The last one serves.", message)
        finally:
            await gateways.end_sessions(self._peers, origin)
        self._fetched = time.monotonic()
