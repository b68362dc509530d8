# Written by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mcpservers.toolfleet.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: toolfleet.dev
  scope: Namespaced
  names:
    kind: MCPServer
    plural: mcpservers
    singular: mcpserver
    shortNames:
    - tfs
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
        description: An MCP server, run in a sandbox behind a gateway, with its tools published to a registry ConfigMap.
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
              image:
                maxLength: 512
                pattern: ^[A-Za-z0-9][-\w.:/@]*$
                type: string
                description: A container image with the server. It needs no Python and no shell.
              uvx:
                properties:
                  package:
                    description: The package, with a version if you like.
                    maxLength: 512
                    pattern: ^[A-Za-z0-9@][ -~]*$
                    type: string
                  executable:
                    maxLength: 253
                    pattern: ^[A-Za-z0-9][-\w.]*$
                    type: string
                    description: The program to run, if the package has several.
                  with:
                    description: Further requirements, such as `mcp<2`.
                    items:
                      maxLength: 512
                      pattern: ^[A-Za-z0-9@][ -~]*$
                      type: string
                    type: array
                required:
                - package
                type: object
                description: A Python package with the server.
              npx:
                properties:
                  package:
                    description: The package, with a version if you like.
                    maxLength: 512
                    pattern: ^[A-Za-z0-9@][ -~]*$
                    type: string
                  executable:
                    maxLength: 253
                    pattern: ^[A-Za-z0-9][-\w.]*$
                    type: string
                    description: The program to run, if the package has several.
                required:
                - package
                type: object
                description: An npm package with the server.
              url:
                maxLength: 2048
                pattern: ^https?://([A-Za-z0-9_]([-A-Za-z0-9_.]*)|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][^\s#]*)?$
                type: string
                description: A remote server, to be put behind a gateway.
              command:
                items:
                  type: string
                minItems: 1
                type: array
                description: Replaces the image's entrypoint. Needed for stdio if the operator cannot read the image from
                  its registry. Local mode runs it and ignores `image`.
              args:
                description: Arguments for the server.
                items:
                  type: string
                type: array
              workingDir:
                type: string
                description: The server's working directory.
              transport:
                enum:
                - stdio
                - http
                - sse
                type: string
                description: 'What the server speaks. Default: `http` (Streamable HTTP) for `url`, else `stdio`.'
              port:
                maximum: 65535
                minimum: 1
                type: integer
                description: The port of an `http` or `sse` server.
              path:
                maxLength: 2048
                pattern: ^/\S*$
                type: string
                description: 'Its path. Default: `/mcp`, or `/sse`.'
              headers:
                description: Headers for a remote server.
                items:
                  properties:
                    name:
                      description: The header's name.
                      maxLength: 253
                      pattern: ^[-A-Za-z0-9_]+$
                      type: string
                    value:
                      default: ''
                      description: Its value or, with `secretKeyRef`, what goes before it, such as `Bearer `.
                      pattern: ^[ -~]*$
                      type: string
                    secretKeyRef:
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
                      description: The Secret key that holds the value.
                  required:
                  - name
                  type: object
                type: array
              oauth:
                properties:
                  tokenURL:
                    description: The token endpoint.
                    maxLength: 2048
                    pattern: ^https?://([A-Za-z0-9_]([-A-Za-z0-9_.]*)|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][^\s#]*)?$
                    type: string
                  clientID:
                    description: The client's id.
                    maxLength: 253
                    minLength: 1
                    type: string
                  clientSecretRef:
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
                    description: The client's secret.
                  refreshTokenRef:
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
                    description: The first refresh token. With it one pod runs, and keeps rotated tokens on a volume; without
                      it the grant is client credentials.
                  scopes:
                    description: The scopes to ask for.
                    items:
                      type: string
                    type: array
                  parameters:
                    description: Further fields of the token request, such as `audience` or `resource`.
                    type: object
                    additionalProperties:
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
                    description: The volume for rotated refresh tokens.
                required:
                - tokenURL
                - clientID
                type: object
                x-kubernetes-validations:
                - message: set clientSecretRef or refreshTokenRef
                  rule: has(self.clientSecretRef) || has(self.refreshTokenRef)
                description: OAuth for a remote server. The identity is the server's, not each end user's.
              isolation:
                default: caller
                description: 'Who shares a stdio process: each caller has one, each session has one, or all share one.'
                enum:
                - caller
                - session
                - shared
                type: string
              maxProcesses:
                default: 8
                description: The most stdio processes in one pod.
                maximum: 1024
                minimum: 1
                type: integer
              timeout:
                default: 5m
                description: How long a call may take, unless `tools` says otherwise.
                maxLength: 32
                pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d))+$
                type: string
              tools:
                description: Policy per tool.
                items:
                  properties:
                    name:
                      description: A glob over tool names. Where several entries match, the last to set a field wins.
                      maxLength: 253
                      minLength: 1
                      type: string
                    enabled:
                      type: boolean
                      description: False hides the tool from everyone.
                    timeout:
                      maxLength: 32
                      pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d))+$
                      type: string
                      description: How long a call may take before the server is told to cancel it.
                    callsPerMinute:
                      minimum: 1
                      type: integer
                      description: A rate limit, per caller and replica.
                    retries:
                      maximum: 10
                      minimum: 0
                      type: integer
                      description: How often to repeat a call after a crash or a timeout. Only for tools that are safe to
                        run twice.
                    cache:
                      maxLength: 32
                      pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d))+$
                      type: string
                      description: How long a caller gets the same result for the same arguments.
                    validate:
                      type: boolean
                      description: False passes arguments on without checking them against the tool's own schema.
                    arguments:
                      type: object
                      description: A further JSON Schema that the arguments must satisfy. Every matching entry applies.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                maxItems: 512
                type: array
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
                    tools:
                      description: Globs over the tools that the caller may use.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 512
                      type: array
                    resources:
                      description: Globs over the resource URIs that it may read.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 512
                      type: array
                    prompts:
                      description: Globs over the prompts that it may get.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 512
                      type: array
                  required:
                  - tools
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of serviceAccount, agent, oidc
                    rule: '[has(self.serviceAccount), has(self.agent), has(self.oidc)].filter(x, x).size() == 1'
                maxItems: 128
                type: array
              autoscale:
                properties:
                  min:
                    default: 1
                    description: The fewest pods. At 0 an idle server sleeps until its next call.
                    minimum: 0
                    type: integer
                  max:
                    default: 10
                    description: The most pods.
                    maximum: 1000
                    minimum: 1
                    type: integer
                  targetInFlight:
                    default: 8
                    description: The calls in flight that one pod should carry.
                    minimum: 1
                    type: integer
                  idleAfter:
                    default: 5m
                    description: How long the load must stay low before pods go.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d))+$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: min must not exceed max
                  rule: self.min <= self.max
                description: Follow the calls in flight. Overrides `replicas`.
              upgrades:
                properties:
                  approve:
                    maxLength: 64
                    type: string
                    description: The `status.held.digest` of a held catalog, to release exactly that one with those changes.
                  pinDescriptions:
                    default: false
                    description: Hold any rewording of a tool, and any new tool, too.
                    type: boolean
                type: object
                description: What happens when the tools change.
            type: object
            x-kubernetes-validations:
            - message: set exactly one of image, uvx, npx, url
              rule: '[has(self.image), has(self.uvx), has(self.npx), has(self.url)].filter(x, x).size() == 1'
            - message: headers needs url
              rule: '!has(self.headers) || has(self.url)'
            - message: oauth needs url
              rule: '!has(self.oauth) || has(self.url)'
            - message: transport must be http or sse with url
              rule: '!has(self.url) || !has(self.transport) || self.transport != ''stdio'''
            - message: set port with transport http or sse, and only then
              rule: has(self.port) == (!has(self.url) && has(self.transport) && self.transport != 'stdio')
            - message: command needs image; with uvx or npx, use executable and args
              rule: '!has(self.command) || has(self.image)'
            description: The server to run.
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
              registry:
                type: string
                description: The ConfigMap with the server's catalog.
              revision:
                type: string
                description: The accepted revision.
              held:
                properties:
                  digest:
                    description: What `spec.upgrades.approve` must say to release it.
                    type: string
                  changes:
                    description: The changes that could break a caller.
                    items:
                      type: string
                    type: array
                  agents:
                    description: The Agents that use the changed tools.
                    items:
                      type: string
                    type: array
                required:
                - digest
                - changes
                - agents
                type: object
                description: A catalog that waits for approval.
              lastFailure:
                type: string
                description: How and when a server process in one of the present pods last ended unasked.
            type: object
            description: What the operator has seen.
            default:
              observedGeneration: -1
