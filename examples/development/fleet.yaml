# On a laptop, with a model from Ollama:
#   toolfleet tools -f examples/development
#   toolfleet ask -f examples/development helper "What time is it in Tokyo?"
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: time
  labels: {stage: development}
spec:
  uvx: {package: mcp-server-time}
---
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: files
  labels: {stage: development}
spec:
  npx: {package: "@modelcontextprotocol/server-filesystem"}
  args: [/scratch]
  volumes: [{name: scratch, emptyDir: {}}]
  volumeMounts: [{name: scratch, mountPath: /scratch}]
---
apiVersion: toolfleet.dev/v1alpha1
kind: Agent
metadata:
  name: helper
spec:
  model:
    name: qwen3
    baseURL: http://localhost:11434/v1
  tools:
    - selector: # a server that you add with this label joins a running Agent
        matchLabels: {stage: development}
      allow: ["*"]
    - native: calculate
