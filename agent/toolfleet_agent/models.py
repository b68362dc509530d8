"""The Agent's model and its fallbacks."""

import logging
import ssl
import time
from collections.abc import Awaitable, Callable

from toolfleet_agent import metrics
from toolfleet_agent.providers.base import Model, ModelFailed, Prompt, Reply
from toolfleet_agent.providers.streams import OnText
from toolfleet_agent.providers.thrift import defer_openai_types
from toolfleet_api.config import AgentConfig, Host, ModelConfig, digest
from toolfleet_runtime import tls, tracing

log = logging.getLogger(__name__)


class Models:
    def __init__(self) -> None:
        self._current: list[Model] = []
        self._all: dict[str, Model] = {}  # a run in flight may still be using one of an earlier config

    def configure(self, config: AgentConfig) -> None:
        wanted = [(digest([model, config.host.extra_ca_file]), model) for model in config.models]
        for key, model in wanted:
            if key not in self._all:
                self._all[key] = _client(model, config.host)
            self._all[key].run_timeout = config.limits.timeout
        self._current = [self._all[key] for key, _ in wanted]

    async def complete(self, prompt: Prompt, on_text: OnText | None, note: Callable[[str], Awaitable[None]]) -> Reply:
        """The reply of the first model that gives one."""
        failures: list[str] = []
        spoke = False

        async def speak(text: str) -> None:
            nonlocal spoke
            spoke = True
            if on_text:
                await on_text(text)

        for model in self._current:
            if failures:
                await note(f"{failures[-1]} Falling back to {model.config.name}.")
            try:
                return await _measured(model, prompt, speak if on_text else None)
            except ModelFailed as error:
                log.warning("%s", error)
                failures.append(str(error))
                if spoke:  # the caller has half an answer, which another model would not continue
                    break
        raise ModelFailed(" ".join(failures))

    async def close(self) -> None:
        for model in self._all.values():
            await model.close()


def _client(config: ModelConfig, host: Host) -> Model:
    plain = (config.base_url or "").startswith("http://")  # then the system's CAs need not be loaded
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else tls.outside(host)
    if config.provider == "anthropic":
        from toolfleet_agent.providers.anthropic import Anthropic

        return Anthropic(config, context)
    defer_openai_types()
    from toolfleet_agent.providers.openai import OpenAI

    return OpenAI(config, context)


async def _measured(model: Model, prompt: Prompt, on_text: OnText | None) -> Reply:
    name, started = model.config.name, time.monotonic()
    with tracing.Span(f"chat {name}", kind="CLIENT") as span:
        span.set("gen_ai.operation.name", "chat")
        span.set("gen_ai.provider.name", model.config.provider)
        span.set("gen_ai.request.model", name)
        try:
            reply = await model.complete(prompt, on_text)
        except ModelFailed:
            metrics.MODEL_REQUESTS.labels(name, "error").inc()
            raise
        if not reply.input_tokens:  # the limit must hold for servers that report no usage
            sent = len(prompt.system) + sum(message.size() for message in prompt.history)
            reply = reply._replace(input_tokens=sent // 4 + 1, output_tokens=reply.message.size() // 4 + 1)
        span.set("gen_ai.usage.input_tokens", reply.input_tokens)
        span.set("gen_ai.usage.output_tokens", reply.output_tokens)
    metrics.MODEL_REQUESTS.labels(name, "ok").inc()
    metrics.MODEL_SECONDS.labels(name).observe(time.monotonic() - started)
    metrics.TOKENS.labels(name, "input").inc(reply.input_tokens)
    metrics.TOKENS.labels(name, "output").inc(reply.output_tokens)
    return reply
