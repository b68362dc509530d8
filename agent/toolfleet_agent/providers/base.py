"""What the providers share. Their SDKs send and retry; we write and read the bodies, which is far cheaper."""

import contextlib
import os
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar, NamedTuple
from urllib.parse import parse_qsl

import httpx2
import msgspec

from toolfleet_agent.messages import Message
from toolfleet_agent.providers.streams import OnText, Stream
from toolfleet_agent.schemas import Provider
from toolfleet_api.config import Json, ModelConfig
from toolfleet_api.text import one_line
from toolfleet_runtime import audit, tracing

_NO_KEY = "unused"  # the SDKs insist on a key, and local servers ignore it
_CONNECT_TIMEOUT = 3
_SILENCE = 600


@dataclass(slots=True)
class Prompt:
    system: str
    history: list[Message]
    tools: Callable[[Provider], Sequence[object]]
    parameters: Json  # the caller's, as OpenAI names them


class Reply(NamedTuple):
    message: Message
    stop: str  # answer, length or content_filter
    input_tokens: int
    output_tokens: int


class ModelFailed(Exception):
    """The message holds no secret."""


class Model(ABC):
    sdk: ModuleType
    client_class: ClassVar[Callable[..., Any]]
    path: ClassVar[str]

    def __init__(self, config: ModelConfig, context: ssl.SSLContext) -> None:
        self.config = config
        self.author = f"{config.provider}/{config.name}"
        self.run_timeout: float = _SILENCE
        self._key = os.environ.get(config.api_key_env or "", "").strip()
        if not config.base_url:  # the provider's usual variable is for the provider's own address alone
            self._key = self._key or os.environ.get(f"{config.provider.upper()}_API_KEY", "").strip()
        url, _, query = (config.base_url or "").partition("?")
        self._client = type(self).client_class(
            api_key=self._key or _NO_KEY,
            max_retries=config.retries,
            timeout=httpx2.Timeout(_SILENCE, connect=_CONNECT_TIMEOUT),
            default_query=dict(parse_qsl(query)),
            http_client=self.sdk.DefaultAioHttpClient(
                verify=context, trust_env=False, follow_redirects=False, event_hooks={"response": [self._limit_wait]}
            ),
            **self.client_options(url or None, self._key),
        )

    @abstractmethod
    def client_options(self, url: str | None, key: str) -> Json: ...

    @abstractmethod
    def request(self, prompt: Prompt, stream: bool) -> Json: ...

    @abstractmethod
    async def assemble(self, events: AsyncIterator[Json], say: Callable[[str], None]) -> Json:
        """A stream, put together into what the response would have been without streaming."""

    @abstractmethod
    def read(self, response: Json) -> Reply: ...

    async def complete(self, prompt: Prompt, on_text: OnText | None) -> Reply:
        body = msgspec.json.encode(self.request(prompt, on_text is not None))
        sending = {"content": body, "options": {"headers": {"traceparent": tracing.traceparent() or self.sdk.omit}}}
        try:
            if on_text is None:
                response = await self._client.post(self.path, cast_to=httpx2.Response, **sending)
                return self.read(msgspec.json.decode(response.content))
            kind = self.sdk.AsyncStream[object]
            opened = await self._client.post(self.path, cast_to=object, stream=True, stream_cls=kind, **sending)
            stream = Stream(opened.response, on_text)
            async with opened, contextlib.aclosing(stream.events()) as events:
                return self.read(await self.assemble(events, stream.say))
        except self.sdk.APIStatusError as error:
            denied = f"HTTP {error.status_code}; check its apiKeySecretRef and the key's rights"
            # The provider's own words for a denial quote parts of the key.
            raise self._failed(denied if error.status_code in (401, 403) else error.message) from None
        except (self.sdk.APIError, httpx2.HTTPError, OSError) as error:
            raise self._failed(str(error.__cause__ or "") or str(error)) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise self._failed(f"its answer is not in {self.config.provider}'s format ({error!r})") from None

    async def _limit_wait(self, response: httpx2.Response) -> None:
        """The SDKs would sleep until the run is over, while a fallback could answer."""
        if response.is_error:
            with contextlib.suppress(ValueError):
                if float(response.headers.get("retry-after", 0)) > self.run_timeout / (self.config.retries + 1):
                    response.headers["x-should-retry"] = "false"

    def _failed(self, why: str) -> ModelFailed:
        why = why.replace(self._key, audit.MASK) if self._key else why
        return ModelFailed(f"The model {self.config.name} failed: {one_line(audit.mask(why[:5000]), 500).rstrip('.')}.")

    async def close(self) -> None:
        await self._client.close()
