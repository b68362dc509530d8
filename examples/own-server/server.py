"""A server of your own is plain MCP on stdio. The gateway adds identity, validation, timeouts, metrics and audit."""

from collections import Counter

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("words", log_level="WARNING")


@server.tool()
def count_words(text: str, top: int = 3) -> dict[str, int]:
    """Counts the most frequent words of a text."""
    if not text.split():
        raise ToolError("The text has no words.")
    return dict(Counter(text.lower().split()).most_common(top))


server.run()
