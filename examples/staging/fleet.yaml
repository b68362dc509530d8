# Servers that sleep while unused, that CI may call, and whose calls are logged in full.
#   kubectl create secret generic llm --from-literal key="$OPENAI_API_KEY"
#   kubectl apply -f examples/staging
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: time
spec:
  uvx: {package: mcp-server-time}
  autoscale: {min: 0, max: 2, idleAfter: 10m}
  audit: {payloads: true}
  access:
    - {serviceAccount: ci/runner, tools: ["get_*"]}
---
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: sqlite
spec:
  uvx: {package: mcp-server-sqlite==2025.4.25, with: ["mcp<2"]}
  args: [--db-path, /tmp/staging.db] # gone when the server sleeps
  autoscale: {min: 0, max: 1, idleAfter: 1h}
  audit: {payloads: true}
---
apiVersion: toolfleet.dev/v1alpha1
kind: Agent
metadata:
  name: tester
spec:
  model:
    name: gpt-5-mini
    apiKeySecretRef: {name: llm, key: key}
  tools:
    - {server: time, allow: ["*"]}
    - {server: sqlite, allow: ["*"]}
  limits: {steps: 10, tokens: 50000, timeout: 2m}
  access:
    - serviceAccount: ci/runner
