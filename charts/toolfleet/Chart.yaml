apiVersion: v2
name: toolfleet
description: Runs MCP servers and the agents that use them, sandboxed by default
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
