"""Function names that every provider accepts."""

import re

from toolfleet_api.config import digest

LEGAL = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")  # what OpenAI, Anthropic and Gemini have in common


def legal(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", text)


def function_name(server: str, tool: str) -> str:
    """`SERVER__TOOL`. It depends on no other tool, so a history keeps its meaning when servers come and go."""
    # A Kubernetes name has no underscore, so this loses nothing.
    name = f"{server.replace('/', '_')}__{tool}" if server else tool
    return name if LEGAL.fullmatch(name) else hashed_name(server, tool)


def hashed_name(server: str, tool: str) -> str:
    readable = legal(f"{server[:20]}__{tool}" if server else tool)
    return f"{'' if LEGAL.match(readable) else '_'}{readable}"[:53] + f"_{digest([server, tool])[:10]}"
