apiVersion: toolfleet.dev/v1alpha1
kind: Agent
metadata:
  name: clerk
spec:
  # The script in stand-ins.yaml, which is no language model. For a real one:
  #   model: {name: gpt-5-mini, apiKeySecretRef: {name: llm, key: key}}
  model:
    name: scripted
    baseURL: http://scripted-model:8080/v1
  instructions: >-
    You answer questions about stock. Look everything up with query_db, and never guess.
    Stock is low below 10. If a query fails, correct it and try again.
  tools:
    - {server: inventory, allow: [query_db]}
    - {server: mail, allow: [send_email]}
  limits: {steps: 8}
