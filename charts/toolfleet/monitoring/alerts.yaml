groups:
  - name: toolfleet
    rules:
      - alert: ToolfleetOperatorDown
        expr: absent(toolfleet_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No operator leads. Calls flow, but no change takes effect and sleeping servers cannot wake.
      - alert: ToolfleetStalled
        expr: toolfleet_operator_condition{condition="Stalled"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} needs a person; run `toolfleet status -n {{ $labels.resource_namespace }} {{ $labels.name }}`."
      - alert: ToolfleetNetworkPolicyIgnored
        expr: toolfleet_operator_network_policy_unenforced == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The cluster does not enforce NetworkPolicy, so servers can connect anywhere.
      - alert: ToolfleetServerCrashing
        expr: sum by (namespace, workload) (increase(toolfleet_gateway_crashes_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "The processes of {{ $labels.namespace }}/{{ $labels.workload }} keep ending; see its status.lastFailure."
      - alert: ToolfleetBreakerOpen
        expr: max by (namespace, workload) (toolfleet_gateway_breakers_open) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.namespace }}/{{ $labels.workload }} fail fast, since the server keeps failing them."
      - alert: ToolfleetModelFailing
        expr: >-
          sum by (namespace, workload, model) (rate(toolfleet_agent_model_requests_total{outcome="error"}[5m]))
          / sum by (namespace, workload, model) (rate(toolfleet_agent_model_requests_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the requests of {{ $labels.namespace }}/{{ $labels.workload }} to {{ $labels.model }} fail."
