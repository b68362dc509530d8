# Replicas, named tools only, approval before a write, and conversations in PostgreSQL.
# Put in your own image, hosts and issuer, and create the Secrets orders-db, github, llm and support-db.
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: orders
spec:
  image: registry.example.com/orders:1.4.0
  command: [python, -m, orders]
  env:
    - name: DATABASE_URL
      valueFrom: {secretKeyRef: {name: orders-db, key: url}}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  autoscale: {min: 2, max: 10, targetInFlight: 8}
  upgrades: {pinDescriptions: true}
  tools:
    - {name: "get_*", timeout: 10s, retries: 1, cache: 30s}
    - name: refund_order
      callsPerMinute: 10
      arguments: {properties: {amount: {maximum: 500}}}
  sandbox:
    egress: ["db.example.com:5432"]
---
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: github
spec:
  url: https://api.githubcopilot.com/mcp/
  headers:
    - {name: Authorization, value: "Bearer ", secretKeyRef: {name: github, key: token}}
  replicas: 2
  tools:
    - {name: "*", enabled: false}
    - name: list_issues
      enabled: true
      arguments: {properties: {owner: {const: acme}}}
---
apiVersion: toolfleet.dev/v1alpha1
kind: Agent
metadata:
  name: support
spec:
  replicas: 2
  model:
    provider: anthropic
    name: claude-sonnet-4-5
    apiKeySecretRef: {name: llm, key: anthropic}
  fallbackModels:
    - name: gpt-5-mini
      apiKeySecretRef: {name: llm, key: openai}
  instructions: You help the support team with orders. Look for a known issue before you offer a refund.
  tools:
    - {server: orders, allow: [get_order, refund_order], requireApproval: [refund_order]}
    - {server: github, allow: [list_issues]}
  memory:
    retention: 90d
    postgres:
      urlSecretRef: {name: support-db, key: url}
  expose: {url: "https://support.example.com", fromNamespace: ingress}
  access:
    - oidc: {issuer: "https://login.example.com", groups: [support]}
