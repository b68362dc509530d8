{{- define "toolfleet.rules.fleet" -}}
- {apiGroups: [toolfleet.dev], resources: [mcpservers, agents], verbs: [get, list, watch]}
- {apiGroups: [toolfleet.dev], resources: [mcpservers/status, agents/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods, services, secrets, configmaps], verbs: &own [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [serviceaccounts, persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [apps], resources: [deployments, controllerrevisions], verbs: *own}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: *own}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *own}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *own}
{{- end }}

{{- define "toolfleet.rules.home" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [toolfleet], verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [toolfleet.keys], verbs: [get, patch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [toolfleet-egress], verbs: [get, create, patch]}
- {apiGroups: [""], resources: [services], resourceNames: [toolfleet-egress], verbs: [get]}
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
{{- with .Values.tls.caSecret }}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ toJson . }}], verbs: [get]}
{{- end }}
{{- end }}

{{- range .Values.namespaces | default (list "") }}
{{ include "toolfleet.role" (dict "root" $ "name" "toolfleet-operator" "namespace" . "rules" (include "toolfleet.rules.fleet" $)) }}
{{- end }}
{{ include "toolfleet.role" (dict "root" . "name" "toolfleet-operator-home" "namespace" .Release.Namespace "rules" (include "toolfleet.rules.home" .)) }}
{{ include "toolfleet.role" (dict "root" . "name" "toolfleet-operator-api-address" "namespace" "default" "rules" "- {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}") }}
