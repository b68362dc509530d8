"""An ordinary function-calling loop. Pointed at an Agent, it gains the Agent's tools and keeps its own.

OPENAI_BASE_URL=AGENT_URL/v1 OPENAI_API_KEY=TOKEN python examples/function-calling/app.py "QUESTION"
"""

import json
import sys

from openai import OpenAI


def shelf_of(item: str) -> str:
    return {"Item A": "shelf 1", "Item B": "shelf 7"}.get(item, "unknown")


SHELF_OF = {
    "name": "shelf_of",
    "description": "Says where an item is kept.",
    "parameters": {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]},
}

client, messages = OpenAI(), [{"role": "user", "content": sys.argv[1]}]
while True:
    reply = client.chat.completions.create(
        model="clerk", messages=messages, tools=[{"type": "function", "function": SHELF_OF}]
    )
    message = reply.choices[0].message
    if not message.tool_calls:
        break
    messages.append(message)
    for call in message.tool_calls:
        result = shelf_of(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(message.content)
