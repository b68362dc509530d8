{{- /* Kept on uninstall: running servers reach their listed hosts through it. */}}
{{- $part := dict "root" . "name" "toolfleet-egress" "values" .Values.egress }}
{{- $metadata := dict "name" "toolfleet-egress" "namespace" .Release.Namespace "annotations" (dict "helm.sh/resource-policy" "keep") | toJson }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ $metadata }}
spec:
  {{- include "toolfleet.pod" $part | nindent 2 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      dnsConfig:
        options: [{name: ndots, value: "1"}]
      volumes:
        # The operator writes it.
        - {name: config, configMap: {name: toolfleet-egress}}
      containers:
        - name: proxy
          {{- include "toolfleet.container" $part | nindent 10 }}
          command: [python, -m, toolfleet_egress, /config/config.json]
          {{- with .Values.egress.parentProxySecret }}
          env:
            - {name: TOOLFLEET_PARENT_PROXY, valueFrom: {secretKeyRef: {name: {{ toJson . }}, key: url}}}
          {{- end }}
          readinessProbe: {tcpSocket: {port: 3129}, periodSeconds: 2}
          livenessProbe: {tcpSocket: {port: 3129}}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
---
apiVersion: v1
kind: Service
metadata: {{ $metadata }}
spec:
  selector: {app.kubernetes.io/name: toolfleet-egress}
  ports:
    - {name: proxy, port: 3128}
    # The policy below shuts this port. If the operator gets through, the cluster enforces no NetworkPolicy.
    - {name: canary, port: 3129}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ $metadata }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: toolfleet-egress}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {toolfleet.dev/managed: "true"}
      ports: [{port: 3128}]
{{- if gt (int .Values.egress.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ $metadata }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: toolfleet-egress}
{{- end }}
