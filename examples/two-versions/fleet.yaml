# Version 2 renames an argument, so as an upgrade it would be held. Run it beside version 1, and move Agents one by one:
#   toolfleet diff <(toolfleet tools greeter-v1 -o json) <(toolfleet tools greeter-v2 -o json)
#   toolfleet status      # delete greeter-v1 once nothing uses it
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: greeter-v1
spec:
  image: localhost/toolfleet:dev
  command:
    - python
    - -c
    - |
      from mcp.server import MCPServer
      server = MCPServer("greeter")
      @server.tool()
      def greet(name: str) -> str:
          return f"Hello, {name}."
      server.run()
---
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: greeter-v2
spec:
  image: localhost/toolfleet:dev
  command:
    - python
    - -c
    - |
      from mcp.server import MCPServer
      server = MCPServer("greeter")
      @server.tool()
      def greet(names: list[str]) -> str:
          return f"Hello, {' and '.join(names)}."
      server.run()
---
apiVersion: toolfleet.dev/v1alpha1
kind: Agent
metadata:
  name: host
spec:
  model:
    name: gpt-5-mini
    apiKeySecretRef: {name: llm, key: key}
  tools:
    - {server: greeter-v1, allow: [greet]} # changing this takes no restart
