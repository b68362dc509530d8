{{- define "toolfleet.image" -}}
{{ required "Set image.repository to an image built from toolfleet's Dockerfile." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* What the operator's and the proxy's Deployments share. Takes root, name and values. */}}
{{- define "toolfleet.pod" -}}
replicas: {{ .values.replicas }}
selector:
  matchLabels: {app.kubernetes.io/name: {{ .name }}}
strategy:
  rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
template:
  metadata:
    labels: {app.kubernetes.io/name: {{ .name }}, app.kubernetes.io/part-of: toolfleet}
    annotations: {{ toJson .values.podAnnotations }}
  spec:
    enableServiceLinks: false
    nodeSelector: {{ toJson .values.nodeSelector }}
    tolerations: {{ toJson .values.tolerations }}
    {{- with .values.priorityClassName }}
    priorityClassName: {{ toJson . }}
    {{- end }}
    {{- with .root.Values.image.pullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - name: {{ toJson . }}
      {{- end }}
    {{- end }}
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: {{ .name }}}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "toolfleet.container" -}}
image: {{ include "toolfleet.image" .root | toJson }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
resources: {{ toJson .values.resources }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A role and its binding to the operator. Takes root, name, rules, and namespace unless it is cluster-wide. */}}
{{- define "toolfleet.role" }}
{{- $kind := ternary "Role" "ClusterRole" (not (empty .namespace)) }}
{{- $metadata := merge (dict "name" .name) (ternary (dict "namespace" .namespace) dict (eq $kind "Role")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: toolfleet-operator, namespace: {{ toJson .root.Release.Namespace }}}
{{- end }}
