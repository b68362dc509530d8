"""MCP content as text for a model."""

from typing import Any

import msgspec

from toolfleet_agent.messages import to_json
from toolfleet_api.config import Json


def of_result(result: Json) -> str:
    blocks = listed(result, "content")
    texts = [of_block(block) for block in blocks]
    structured = result.get("structuredContent")
    if structured is not None and not _repeats(structured, texts):
        texts.append(to_json(structured))
    return "\n".join(texts) or "(no output)"


def listed(result: Json, key: str) -> list[Json]:
    """Servers are untrusted, and so is the shape of what they send."""
    items = result.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def of_block(block: Any) -> str:
    """A content block, or a resource's contents."""
    if not isinstance(block, dict):
        return ""
    if isinstance(block.get("text"), str):
        return str(block["text"])
    if block.get("type") == "resource":
        return of_block(block.get("resource"))
    if block.get("type") == "resource_link":
        return f"[resource {block.get('uri')}: {block.get('description') or block.get('name')}]"
    size = len(str(block.get("data") or block.get("blob") or "")) * 3 // 4
    return f"[{block.get('mimeType') or block.get('type') or 'binary'} content of about {size} bytes, not shown]"


def _repeats(structured: object, texts: list[str]) -> bool:
    """Servers are asked to repeat structured content as text. Some put only a summary there."""
    if isinstance(structured, dict) and structured.keys() == {"result"}:  # how the Python SDK wraps other values
        structured = structured["result"]
    values = [_decoded(text) for text in texts]
    return structured in (texts, values) or structured in texts or structured in values


def _decoded(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
