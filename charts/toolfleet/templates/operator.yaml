{{- $part := dict "root" . "name" "toolfleet-operator" "values" .Values.operator }}
{{- $settings := dict
  "namespace" .Release.Namespace
  "version" .Chart.AppVersion
  "image" (include "toolfleet.image" .)
  "imagePullPolicy" .Values.image.pullPolicy
  "imagePullSecrets" .Values.image.pullSecrets
  "namespaces" .Values.namespaces
  "clusterDomain" .Values.clusterDomain
  "tls" .Values.tls.enabled
  "caSecret" .Values.tls.caSecret
  "rotateAfter" .Values.tls.rotateAfter
  "scrapers" .Values.metrics.scrapers
  "tracingEndpoint" .Values.tracing.endpoint
  "dnsRule" .Values.egress.dnsRule
  "privateNetworks" .Values.egress.privateNetworks
  "clusterNetworks" .Values.egress.clusterNetworks
  "sandbox" .Values.sandbox
  "packages" .Values.packages
  "workloads" .Values.workloads
}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: toolfleet-operator, namespace: {{ toJson .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: toolfleet-operator, namespace: {{ toJson .Release.Namespace }}}
spec:
  {{- include "toolfleet.pod" $part | nindent 2 }}
      serviceAccountName: toolfleet-operator
      volumes:
        - {name: temp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
      containers:
        - name: operator
          {{- include "toolfleet.container" $part | nindent 10 }}
          command: [python, -m, toolfleet_operator]
          env:
            - {name: TOOLFLEET_SETTINGS, value: {{ toJson $settings | replace "$" "$$" | toJson }}}
            - {name: MALLOC_ARENA_MAX, value: "1"}
            - {name: TOOLFLEET_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: TOOLFLEET_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          {{- with .Values.packages.envSecret }}
          envFrom:
            - {prefix: TOOLFLEET_INSTALL_, secretRef: {name: {{ toJson . }}}}
          {{- end }}
          ports:
            - {name: activator, containerPort: 8443}
            - {name: metrics, containerPort: 19090}
          readinessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 4}
          volumeMounts:
            - {name: temp, mountPath: /tmp}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: toolfleet-operator, namespace: {{ toJson .Release.Namespace }}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: toolfleet-operator}
  policyTypes: [Ingress]
  ingress:
    # Callers of a sleeping server can be anywhere. The activator checks their tokens.
    - ports: [{port: 8443}]
    {{- with .Values.metrics.scrapers }}
    - from: {{ toJson . }}
      ports: [{port: 19090}]
    {{- end }}
