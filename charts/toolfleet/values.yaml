# Written by `make generate`. Do not edit. docs/reference/chart.md explains each value.
image:
  repository: ''
  tag: ''
  pullPolicy: IfNotPresent
  pullSecrets: []
namespaces: []
clusterDomain: cluster.local
installCRDs: true
aggregateRoles: true
operator:
  replicas: 2
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      cpu: '2'
      memory: 512Mi
  nodeSelector: {}
  tolerations: []
  priorityClassName: ''
  podAnnotations: {}
egress:
  replicas: 2
  resources:
    requests:
      cpu: 20m
      memory: 48Mi
    limits:
      cpu: '1'
      memory: 256Mi
  nodeSelector: {}
  tolerations: []
  priorityClassName: ''
  podAnnotations: {}
  privateNetworks: []
  clusterNetworks: []
  parentProxySecret: ''
  dnsRule:
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: kube-system
    ports:
    - protocol: UDP
      port: 53
tls:
  enabled: true
  caSecret: ''
  rotateAfter: 90d
packages:
  pypi: ''
  npm: ''
  extraHosts: []
  envSecret: ''
sandbox:
  runtimeClassName: ''
  allowRuntimeClasses: []
  allowRoot: false
  allowWritableRoot: false
  allowHostPath: false
  allowPodMetadata: []
workloads:
  serverResources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      cpu: '1'
      memory: 512Mi
  gatewayResources:
    requests:
      cpu: 10m
      memory: 56Mi
    limits:
      cpu: '1'
      memory: 512Mi
  installerResources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      cpu: '2'
      memory: 1Gi
  agentResources:
    requests:
      cpu: 20m
      memory: 96Mi
    limits:
      cpu: '1'
      memory: 512Mi
  podLabels: {}
  podAnnotations: {}
  env: []
  concurrentUpgrades: 2
metrics:
  scrapers:
  - namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: monitoring
  podMonitor: false
  alerts: false
  dashboard: false
  labels: {}
tracing:
  endpoint: ''
