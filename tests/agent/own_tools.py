"""What a user would put in their image."""

import asyncio
import datetime
from typing import Literal

import pydantic

from toolfleet_agent import tool


@tool
def weekday(day: datetime.date, style: Literal["short", "long"] = "long") -> str:
    """Names the day of the week."""
    return day.strftime("%A" if style == "long" else "%a")


@tool(name="wait")
async def pause(seconds: float) -> dict:
    await asyncio.sleep(seconds)
    return {"waited": seconds}


@tool(timeout=0.05)
async def stall() -> None:
    await asyncio.Event().wait()


@tool
def explode() -> None:
    raise SystemExit("no way")


@tool(timeout=30)
def first_of_none() -> str:
    return next(iter(()))


@tool
async def await_cancelled() -> None:
    task = asyncio.create_task(asyncio.sleep(9))
    task.cancel()
    await task


@tool
def misread_receipt() -> int:
    return pydantic.TypeAdapter(int).validate_python("paid")


@tool
def typed() -> str:
    from openai.types.chat import ChatCompletionMessage  # which the agent's process had put off loading

    return ChatCompletionMessage(role="assistant", content="typed").content


def not_a_tool():
    pass
