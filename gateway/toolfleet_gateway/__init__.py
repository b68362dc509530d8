"""The sidecar through which every call reaches an MCP server."""
