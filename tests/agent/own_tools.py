"""What a user would put in their image."""

import asyncio
import datetime
from typing import Literal

from toolfleet_agent import tool


@tool
def weekday(day: datetime.date, style: Literal["short", "long"] = "long") -> str:
    """Names the day of the week."""
    return day.strftime("%A" if style == "long" else "%a")


@tool(name="wait", timeout=0.05)
async def pause(seconds: float) -> dict:
    await asyncio.sleep(seconds)
    return {"waited": seconds}


@tool
def explode() -> None:
    raise SystemExit("no way")


@tool
def typed() -> str:
    from openai.types.chat import ChatCompletionMessage  # which the agent's own process has put off loading

    return ChatCompletionMessage(role="assistant", content="typed").content


def not_a_tool():
    pass
