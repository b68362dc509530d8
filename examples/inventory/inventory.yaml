# A SQLite server. Its code is in a ConfigMap so that there is no image to build; see ../own-server for the usual way.
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: inventory
spec:
  image: localhost/toolfleet:dev # any image with Python and the MCP SDK
  command: [python, /app/inventory.py]
  volumes:
    - {name: code, configMap: {name: inventory-code}}
  volumeMounts:
    - {name: code, mountPath: /app}
  tools:
    - {name: query_db, timeout: 10s}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: inventory-code
data:
  inventory.py: |
    import json
    import sqlite3

    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("inventory", log_level="WARNING")
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    database.executescript("""
        CREATE TABLE inventory (item TEXT PRIMARY KEY, quantity INTEGER);
        INSERT INTO inventory VALUES ('Item A', 50), ('Item B', 0), ('Item D', 5);
    """)
    READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
    database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY)


    @server.tool(structured_output=False)
    async def query_db(sql: str) -> str:
        """Runs one SQLite SELECT on the table inventory(item, quantity). Items have names such as 'Item A'."""
        try:
            return json.dumps([dict(row) for row in database.execute(sql).fetchmany(1000)])
        except sqlite3.Error as error:
            raise ToolError(str(error)) from None


    server.run()
