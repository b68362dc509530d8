apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolfleet-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: {{ quote .Values.aggregateRoles }}}
rules:
  - {apiGroups: [toolfleet.dev], resources: [mcpservers, agents], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps, pods], verbs: [get, list, watch]}
---
# A server or an agent can mount any Secret and ServiceAccount of its namespace, as a pod can.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolfleet-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: {{ quote .Values.aggregateRoles }}}
rules:
  - apiGroups: [toolfleet.dev]
    resources: [mcpservers, mcpservers/scale, agents, agents/scale]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [toolfleet.cli], verbs: [create]}
