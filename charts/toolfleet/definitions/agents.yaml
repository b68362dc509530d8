# Written by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agents.toolfleet.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: toolfleet.dev
  scope: Namespaced
  names:
    kind: Agent
    plural: agents
    singular: agent
    shortNames:
    - tfa
    categories:
    - toolfleet
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Stalled
      type: string
      jsonPath: .status.conditions[?(@.type=="Stalled")].status
      priority: 0
    - name: Replicas
      type: integer
      jsonPath: .status.readyReplicas
      priority: 0
    - name: Tools
      type: integer
      jsonPath: .status.toolCount
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: A model in a ReAct loop over the tools that it lists, served as an OpenAI-compatible API and as an MCP
          tool.
        required:
        - spec
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                pattern: ^[a-z]([-a-z0-9]{0,48}[a-z0-9])?$
          spec:
            properties:
              imagePullSecrets:
                items:
                  properties:
                    name:
                      description: The object's name, in this namespace.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                type: array
                description: Secrets with registry credentials.
              serviceAccountName:
                maxLength: 253
                minLength: 1
                type: string
                description: The pod's ServiceAccount. Its token is mounted only with `automountServiceAccountToken`.
              nodeSelector:
                type: object
                description: Labels that the node must have.
                additionalProperties:
                  type: string
              affinity:
                type: object
                description: Scheduling affinity.
                x-kubernetes-preserve-unknown-fields: true
              tolerations:
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                description: Taints that the pod tolerates.
              topologySpreadConstraints:
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                description: How replicas spread. By default they prefer different nodes.
              priorityClassName:
                maxLength: 253
                minLength: 1
                type: string
                description: The pod's priority class.
              env:
                description: Environment variables. Pods roll when a Secret or ConfigMap that they use changes.
                items:
                  properties:
                    name:
                      description: The variable's name.
                      maxLength: 253
                      pattern: ^[ -<>-~]+$
                      type: string
                    value:
                      type: string
                      description: Its value. Keep credentials in Secrets.
                    valueFrom:
                      properties:
                        secretKeyRef:
                          properties:
                            name:
                              description: The object's name, in this namespace.
                              maxLength: 253
                              minLength: 1
                              type: string
                            optional:
                              type: boolean
                              description: Start even if it is missing.
                            key:
                              description: The key that holds the value.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          - key
                          type: object
                          description: A key of a Secret.
                        configMapKeyRef:
                          properties:
                            name:
                              description: The object's name, in this namespace.
                              maxLength: 253
                              minLength: 1
                              type: string
                            optional:
                              type: boolean
                              description: Start even if it is missing.
                            key:
                              description: The key that holds the value.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          - key
                          type: object
                          description: A key of a ConfigMap.
                        fieldRef:
                          type: object
                          description: A field of the pod.
                          x-kubernetes-preserve-unknown-fields: true
                        resourceFieldRef:
                          type: object
                          description: A request or limit of the container.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of secretKeyRef, configMapKeyRef, fieldRef, resourceFieldRef
                        rule: '[has(self.secretKeyRef), has(self.configMapKeyRef), has(self.fieldRef), has(self.resourceFieldRef)].filter(x,
                          x).size() == 1'
                      description: Where its value comes from.
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set value or valueFrom, not both
                    rule: '!has(self.value) || !has(self.valueFrom)'
                maxItems: 512
                type: array
              envFrom:
                description: Secrets and ConfigMaps whose keys become variables.
                items:
                  properties:
                    secretRef:
                      properties:
                        name:
                          description: The object's name, in this namespace.
                          maxLength: 253
                          minLength: 1
                          type: string
                        optional:
                          type: boolean
                          description: Start even if it is missing.
                      required:
                      - name
                      type: object
                      description: A Secret whose keys become variables.
                    configMapRef:
                      properties:
                        name:
                          description: The object's name, in this namespace.
                          maxLength: 253
                          minLength: 1
                          type: string
                        optional:
                          type: boolean
                          description: Start even if it is missing.
                      required:
                      - name
                      type: object
                      description: A ConfigMap whose keys become variables.
                    prefix:
                      type: string
                      description: Goes before each name.
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secretRef, configMapRef
                    rule: '[has(self.secretRef), has(self.configMapRef)].filter(x, x).size() == 1'
                maxItems: 64
                type: array
              volumes:
                description: Volumes that `volumeMounts` can name.
                items:
                  properties:
                    name:
                      description: The name that `volumeMounts` uses.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    secret:
                      type: object
                      description: A Secret, by `secretName`.
                      x-kubernetes-preserve-unknown-fields: true
                    configMap:
                      type: object
                      description: A ConfigMap, by `name`.
                      x-kubernetes-preserve-unknown-fields: true
                    persistentVolumeClaim:
                      type: object
                      description: A claim, by `claimName`. Unless it allows many nodes, only one pod runs at a time.
                      x-kubernetes-preserve-unknown-fields: true
                    emptyDir:
                      type: object
                      description: Scratch space that ends with the pod.
                      x-kubernetes-preserve-unknown-fields: true
                    projected:
                      type: object
                      description: Several sources in one directory.
                      x-kubernetes-preserve-unknown-fields: true
                    downwardAPI:
                      type: object
                      description: Fields of the pod as files.
                      x-kubernetes-preserve-unknown-fields: true
                    ephemeral:
                      type: object
                      description: A claim that ends with the pod.
                      x-kubernetes-preserve-unknown-fields: true
                    csi:
                      type: object
                      description: An inline CSI volume.
                      x-kubernetes-preserve-unknown-fields: true
                    hostPath:
                      type: object
                      description: A path of the node. Needs `sandbox.allowHostPath` in the chart.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secret, configMap, persistentVolumeClaim, emptyDir, projected, downwardAPI,
                      ephemeral, csi, hostPath
                    rule: '[has(self.secret), has(self.configMap), has(self.persistentVolumeClaim), has(self.emptyDir), has(self.projected),
                      has(self.downwardAPI), has(self.ephemeral), has(self.csi), has(self.hostPath)].filter(x, x).size() ==
                      1'
                maxItems: 64
                type: array
              volumeMounts:
                description: Where volumes appear in the container.
                items:
                  properties:
                    name:
                      description: The volume.
                      maxLength: 253
                      minLength: 1
                      type: string
                    mountPath:
                      description: Where it appears.
                      maxLength: 4096
                      pattern: ^/
                      type: string
                    subPath:
                      type: string
                      description: The part of the volume to mount.
                    subPathExpr:
                      type: string
                      description: Like `subPath`, with `$(VARIABLE)` expanded.
                    readOnly:
                      type: boolean
                      description: Refuse writes.
                  required:
                  - name
                  - mountPath
                  type: object
                type: array
              resources:
                properties:
                  requests:
                    description: What the scheduler reserves.
                    type: object
                    additionalProperties:
                      minimum: 0
                      pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                      x-kubernetes-preserve-unknown-fields: true
                  limits:
                    description: The most that the container may use.
                    type: object
                    additionalProperties:
                      minimum: 0
                      pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                      x-kubernetes-preserve-unknown-fields: true
                type: object
                description: CPU and memory. What is not set comes from the chart.
              imagePullPolicy:
                enum:
                - Always
                - IfNotPresent
                - Never
                type: string
                description: When to pull `image`.
              automountServiceAccountToken:
                default: false
                description: Give the container, but never the gateway, a Kubernetes API token. Add `kubernetes` to `sandbox.egress`
                  too.
                type: boolean
              podLabels:
                description: Further labels for the pods. The chart's `sandbox.allowPodMetadata` must admit each key.
                type: object
                additionalProperties:
                  type: string
              podAnnotations:
                description: Further annotations for the pods. The chart's `sandbox.allowPodMetadata` must admit each key.
                type: object
                additionalProperties:
                  type: string
              terminationGracePeriodSeconds:
                minimum: 0
                type: integer
                description: 'How long calls may go on in a stopping pod. Default: the longest timeout, but 45 for a server
                  with a `port`.'
              replicas:
                default: 1
                description: The number of pods.
                maximum: 1000
                minimum: 0
                type: integer
              suspend:
                default: false
                description: Stop the pods, and wake for nobody.
                type: boolean
              sandbox:
                properties:
                  egress:
                    description: 'Where the pod may connect: `HOST[:PORT]`, `*.DOMAIN[:PORT]`, `CIDR[:PORT]`, `CIDR:*`, `service:NAMESPACE/NAME`,
                      `kubernetes` or `internet`. No port means 443.'
                    items:
                      maxLength: 300
                      pattern: ^(kubernetes|internet|service:([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?|((25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}(/(3[0-2]|[12]?[0-9]))?|\[[0-9a-f:]+(/[0-9]{1,3})?\])(:((6553[0-5]|655[0-2][0-9]|65[0-4][0-9]{2}|6[0-4][0-9]{3}|[1-5][0-9]{4}|[1-9][0-9]{0,3})|\*))?|(\*\.)?([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)+[a-z]([-a-z0-9]*[a-z0-9])?(:(6553[0-5]|655[0-2][0-9]|65[0-4][0-9]{2}|6[0-4][0-9]{3}|[1-5][0-9]{4}|[1-9][0-9]{0,3}))?)$
                      type: string
                    maxItems: 256
                    type: array
                  runtimeClassName:
                    maxLength: 253
                    minLength: 1
                    type: string
                    description: A RuntimeClass, such as one for gVisor or Kata.
                  runAsUser:
                    default: 65532
                    description: The container's user id. 0 needs `sandbox.allowRoot` in the chart.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  writableRoot:
                    default: false
                    description: Let the container write to its image's files. Needs `sandbox.allowWritableRoot` in the chart.
                    type: boolean
                  tempSize:
                    default: 512Mi
                    description: The bound on each of `/tmp` and the home directory.
                    minimum: 0
                    pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                description: What the container may do.
              expose:
                properties:
                  url:
                    description: The URL by which clients outside the cluster call.
                    maxLength: 2048
                    pattern: ^https?://([A-Za-z0-9_]([-A-Za-z0-9_.]*)|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][^\s#]*)?$
                    type: string
                  fromNamespace:
                    description: The namespace of the ingress controller.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  podLabels:
                    description: The labels of its pods.
                    type: object
                    additionalProperties:
                      type: string
                required:
                - url
                - fromNamespace
                type: object
                description: Admit traffic from an ingress controller. Callers still need a token.
              caBundleRef:
                properties:
                  name:
                    description: The object's name, in this namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                  key:
                    description: The key that holds the value.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                - key
                type: object
                description: A ConfigMap key with further CA certificates, for a remote server, a model or an OIDC issuer.
              audit:
                properties:
                  payloads:
                    default: false
                    description: Add arguments and results to audit lines, with credentials redacted.
                    type: boolean
                type: object
                description: What audit lines hold.
              model:
                properties:
                  provider:
                    default: openai
                    description: The API to speak. `openai` covers every compatible server.
                    enum:
                    - openai
                    - anthropic
                    type: string
                  name:
                    description: The model's name at the provider.
                    maxLength: 253
                    minLength: 1
                    type: string
                  baseURL:
                    maxLength: 2048
                    pattern: ^https?://([A-Za-z0-9_]([-A-Za-z0-9_.]*)|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][^\s#]*)?$
                    type: string
                    description: 'The API''s address. Default: the provider''s own. Name a Service as `NAME` or `NAME.NAMESPACE.svc`.'
                  apiKeySecretRef:
                    properties:
                      name:
                        description: The object's name, in this namespace.
                        maxLength: 253
                        minLength: 1
                        type: string
                      key:
                        description: The key that holds the value.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    - key
                    type: object
                    description: The Secret key that holds the API key.
                  parameters:
                    description: Further fields of each request, such as `temperature`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  retries:
                    default: 2
                    description: How often to repeat a request that failed for a passing reason.
                    maximum: 10
                    minimum: 0
                    type: integer
                required:
                - name
                type: object
                description: The model.
              fallbackModels:
                description: Models to try, in order, when the one before fails.
                items:
                  properties:
                    provider:
                      default: openai
                      description: The API to speak. `openai` covers every compatible server.
                      enum:
                      - openai
                      - anthropic
                      type: string
                    name:
                      description: The model's name at the provider.
                      maxLength: 253
                      minLength: 1
                      type: string
                    baseURL:
                      maxLength: 2048
                      pattern: ^https?://([A-Za-z0-9_]([-A-Za-z0-9_.]*)|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][^\s#]*)?$
                      type: string
                      description: 'The API''s address. Default: the provider''s own. Name a Service as `NAME` or `NAME.NAMESPACE.svc`.'
                    apiKeySecretRef:
                      properties:
                        name:
                          description: The object's name, in this namespace.
                          maxLength: 253
                          minLength: 1
                          type: string
                        key:
                          description: The key that holds the value.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      - key
                      type: object
                      description: The Secret key that holds the API key.
                    parameters:
                      description: Further fields of each request, such as `temperature`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    retries:
                      default: 2
                      description: How often to repeat a request that failed for a passing reason.
                      maximum: 10
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
              description:
                default: ''
                description: What the Agent is good for, as other Agents and MCP clients see it.
                maxLength: 4096
                type: string
              instructions:
                default: ''
                description: The system prompt.
                maxLength: 200000
                type: string
              instructionsFrom:
                properties:
                  server:
                    description: The MCPServer.
                    maxLength: 127
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  prompt:
                    description: The prompt's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  arguments:
                    description: Its arguments.
                    type: object
                    additionalProperties:
                      type: string
                required:
                - server
                - prompt
                type: object
                description: A server's prompt, to follow `instructions`.
              tools:
                description: The tools. Grants and network rules follow from this list.
                items:
                  properties:
                    server:
                      maxLength: 127
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      description: An MCPServer, as `NAME`, or as `NAMESPACE/NAME` with its consent. Overrides selectors for
                        that server.
                    selector:
                      properties:
                        matchLabels:
                          description: Labels that a server must have.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Further requirements on its labels.
                          items:
                            properties:
                              key:
                                description: The label.
                                maxLength: 253
                                minLength: 1
                                type: string
                              operator:
                                description: How it relates to `values`.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values, for `In` and `NotIn`.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                      type: object
                      description: Every MCPServer of this namespace with these labels.
                    native:
                      type: string
                      description: A built-in tool.
                      enum:
                      - calculate
                    python:
                      maxLength: 253
                      pattern: ^[A-Za-z_][\w.]*$
                      type: string
                      description: A module in `image` with `@tool` functions.
                    agent:
                      maxLength: 127
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      description: Another Agent, as `NAME`, or as `NAMESPACE/NAME` with its consent.
                    allow:
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 512
                      type: array
                      description: Globs over the tools to use.
                    requireApproval:
                      description: Globs over the tools that pause the run until the caller approves. Each must match a tool.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 512
                      type: array
                    resources:
                      description: Globs over the resource URIs that the model may read.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 512
                      type: array
                    fallbacks:
                      description: For a tool, the granted `SERVER/TOOL` to call with the same arguments when its own server
                        is down.
                      type: object
                      additionalProperties:
                        pattern: ^[^/]+/.+$
                        type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of server, selector, native, python, agent
                    rule: '[has(self.server), has(self.selector), has(self.native), has(self.python), has(self.agent)].filter(x,
                      x).size() == 1'
                  - message: server needs allow
                    rule: '!has(self.server) || has(self.allow)'
                  - message: selector needs allow
                    rule: '!has(self.selector) || has(self.allow)'
                  - message: python needs allow
                    rule: '!has(self.python) || has(self.allow)'
                  - message: resources needs server or selector
                    rule: '!has(self.resources) || has(self.server) || has(self.selector)'
                  - message: fallbacks needs server
                    rule: '!has(self.fallbacks) || has(self.server)'
                maxItems: 512
                type: array
              limits:
                properties:
                  steps:
                    default: 20
                    description: The most model requests in a run.
                    maximum: 1000
                    minimum: 1
                    type: integer
                  tokens:
                    default: 200000
                    description: The most tokens in a run.
                    minimum: 1
                    type: integer
                  timeout:
                    default: 5m
                    description: The longest that a run may take.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d))+$
                    type: string
                  resultCharacters:
                    default: 20000
                    description: A longer tool result is cut.
                    minimum: 200
                    type: integer
                  contextCharacters:
                    default: 300000
                    description: A longer history is cut.
                    minimum: 1000
                    type: integer
                type: object
                description: What ends a run, and what is cut.
              search:
                properties:
                  threshold:
                    default: 40
                    description: With more tools than this, the model gets the best matches and a search tool.
                    maximum: 128
                    minimum: 1
                    type: integer
                  results:
                    default: 10
                    description: How many matches it gets.
                    maximum: 64
                    minimum: 1
                    type: integer
                type: object
                description: How a large toolbox is narrowed.
              memory:
                properties:
                  retention:
                    default: 30d
                    description: How long a conversation is kept after its last run.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d))+$
                    type: string
                  storage:
                    properties:
                      size:
                        default: 1Gi
                        description: The size of the claim.
                        minimum: 0
                        pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                      storageClassName:
                        maxLength: 253
                        minLength: 1
                        type: string
                        description: 'Its class. Default: the cluster''s.'
                    type: object
                    description: The volume for SQLite. It outlives the Agent.
                  postgres:
                    properties:
                      urlSecretRef:
                        properties:
                          name:
                            description: The object's name, in this namespace.
                            maxLength: 253
                            minLength: 1
                            type: string
                          key:
                            description: The key that holds the value.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        - key
                        type: object
                        description: The Secret key that holds a `postgresql://` URL.
                    required:
                    - urlSecretRef
                    type: object
                    description: Use PostgreSQL, as several replicas must.
                type: object
                description: Keep conversations. An Agent that can pause for approval keeps them without being asked.
              access:
                description: Callers besides the Agents of this namespace.
                items:
                  properties:
                    serviceAccount:
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z0-9][-.a-z0-9]*$
                      type: string
                      description: A ServiceAccount, as `NAMESPACE/NAME`. Its token's audience must be `status.url`.
                    agent:
                      maxLength: 127
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?/([a-z0-9]([-a-z0-9]*[a-z0-9])?|\*)$
                      type: string
                      description: Consent for an Agent of another namespace, as `NAMESPACE/NAME` or `NAMESPACE/*`.
                    oidc:
                      properties:
                        issuer:
                          description: The issuer, exactly as in its tokens.
                          maxLength: 2048
                          pattern: ^https://[A-Za-z0-9][^\s@#?]*$
                          type: string
                        audience:
                          maxLength: 253
                          minLength: 1
                          type: string
                          description: 'The audience that tokens must name. Default: `expose.url`, or else `status.url`.'
                        jwksURL:
                          maxLength: 2048
                          pattern: ^https://[A-Za-z0-9][^\s@#]*$
                          type: string
                          description: The issuer's keys. Set it when they are on another host than the issuer.
                        subjects:
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 512
                          type: array
                          description: Globs over the token's `sub`, or its `email` if that is verified.
                        groups:
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 512
                          type: array
                          description: Globs over the token's groups.
                        groupsClaim:
                          default: groups
                          description: The claim that lists groups.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - issuer
                      type: object
                      x-kubernetes-validations:
                      - message: 'set subjects or groups; subjects: [''*''] admits everyone who can sign in'
                        rule: has(self.subjects) || has(self.groups)
                      description: People who sign in with an OIDC issuer.
                    podLabels:
                      description: 'With `serviceAccount`: open the network only to pods with these labels, not to the whole
                        namespace.'
                      type: object
                      additionalProperties:
                        type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of serviceAccount, agent, oidc
                    rule: '[has(self.serviceAccount), has(self.agent), has(self.oidc)].filter(x, x).size() == 1'
                maxItems: 128
                type: array
              image:
                maxLength: 253
                minLength: 1
                type: string
                description: An image built on toolfleet's, with the modules that `tools[].python` names.
            required:
            - model
            type: object
            x-kubernetes-validations:
            - message: several replicas need memory.postgres
              rule: self.replicas <= 1 || !has(self.memory) || has(self.memory.postgres)
            description: The agent to run.
          status:
            properties:
              observedGeneration:
                type: integer
                description: The generation that the operator last acted on.
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  properties:
                    type:
                      description: 'Ready: a granted call would be answered. Reconciling: a change is under way. Stalled:
                        a person must act.'
                      enum:
                      - Ready
                      - Reconciling
                      - Stalled
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, and what to do.
                      type: string
                    observedGeneration:
                      description: The generation of which it speaks.
                      type: integer
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
              url:
                type: string
                description: Where to call, and the audience that tokens must name.
              replicas:
                type: integer
                description: The number of pods.
              readyReplicas:
                type: integer
                description: The number of pods that take calls.
              selector:
                type: string
                description: The pods' labels, for autoscalers.
              tools:
                items:
                  type: string
                type: array
                description: The names of the tools.
              toolCount:
                type: integer
                description: The number of tools.
              blockedEgress:
                items:
                  type: string
                type: array
                description: For each host that a pod was refused, the `sandbox.egress` entry that would admit it.
              warnings:
                items:
                  type: string
                type: array
                description: What is amiss without stopping calls.
            type: object
            description: What the operator has seen.
            default:
              observedGeneration: -1
