"""Log lines as JSON, so that nothing that a user or a server says can forge one."""

import json
import logging
import os
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

traceparent: ContextVar[str | None] = ContextVar("traceparent", default=None)


def trace_id() -> str | None:
    parent = traceparent.get()
    return parent and parent[3:35]


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "trace_id": trace_id(),
            "error": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: value for key, value in line.items() if value is not None})


def configure() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("agent", "egress", "gateway", "operator", "runtime"):
        logging.getLogger(f"toolfleet_{package}").setLevel(os.environ.get("TOOLFLEET_LOG_LEVEL", "info").upper())
