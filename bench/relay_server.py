"""The echo server over Streamable HTTP, on a stack fast enough not to hide the gateway: `... PORT [--legacy]`."""

import json
import sys

import uvicorn

from tests.servers import echo
from toolfleet_runtime.asgi import read_body, respond


async def app(scope, receive, send):
    message = json.loads(await read_body({}, receive))
    if "id" not in message:
        return await respond(send, 202)
    answer = {"jsonrpc": "2.0", "id": message["id"]} | echo.answer(message["method"], message["params"])
    return await respond(send, 200, json.dumps(answer).encode())


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), lifespan="off", log_level="error")
