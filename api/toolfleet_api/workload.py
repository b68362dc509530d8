"""What an MCPServer and an Agent have in common."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, ConfigDict, Field

from toolfleet_api import egress
from toolfleet_api.fields import FreeForm, Globs, Model, Name, Quantity, Rule, Url, exactly_one
from toolfleet_api.names import GROUP, Ref
from toolfleet_api.pod import KeyRef, PodFields
from toolfleet_api.text import LABEL

API_VERSION = f"{GROUP}/v1alpha1"
NAME_PATTERN = "^[a-z]([-a-z0-9]{0,48}[a-z0-9])?$"


class Oidc(Model):
    rules = (
        Rule(
            "set subjects or groups; subjects: ['*'] admits everyone who can sign in",
            "has(self.subjects) || has(self.groups)",
            lambda oidc: oidc.subjects is not None or oidc.groups is not None,
        ),
    )

    issuer: Annotated[str, Field(pattern=r"^https://[A-Za-z0-9][^\s@#?]*$", max_length=2048)]
    """The issuer, exactly as in its tokens."""
    audience: Name | None = None
    """The audience that tokens must name. Default: `expose.url`, or else `status.url`."""
    jwks_url: Annotated[str, Field(pattern=r"^https://[A-Za-z0-9][^\s@#]*$", max_length=2048)] | None = None
    """The issuer's keys. Set it when they are on another host than the issuer."""
    subjects: Globs | None = None
    """Globs over the token's `sub`, or its `email` if that is verified."""
    groups: Globs | None = None
    """Globs over the token's groups."""
    groups_claim: Name = "groups"
    """The claim that lists groups."""


class Caller(Model):
    rules = (exactly_one("service_account", "agent", "oidc"),)

    service_account: Annotated[str, Field(pattern=f"^({LABEL}/)?[a-z0-9][-.a-z0-9]*$", max_length=317)] | None = None
    """A ServiceAccount, as `NAMESPACE/NAME`. Its token's audience must be `status.url`."""
    agent: Annotated[str, Field(pattern=rf"^{LABEL}/({LABEL}|\*)$", max_length=127)] | None = None
    """Consent for an Agent of another namespace, as `NAMESPACE/NAME` or `NAMESPACE/*`."""
    oidc: Oidc | None = None
    """People who sign in with an OIDC issuer."""
    pod_labels: dict[str, str] = Field(default_factory=dict)
    """With `serviceAccount`: open the network only to pods with these labels, not to the whole namespace."""


class Expose(Model):
    url: Url
    """The URL by which clients outside the cluster call."""
    from_namespace: Annotated[str, Field(pattern=f"^{LABEL}$", max_length=63)]
    """The namespace of the ingress controller."""
    pod_labels: dict[str, str] = Field(default_factory=dict)
    """The labels of its pods."""


def _parses(entry: str) -> str:
    egress.parse(entry, "default", "cluster.local")
    return entry


EgressEntry = Annotated[str, Field(pattern=egress.PATTERN, max_length=300), AfterValidator(_parses)]


class Sandbox(Model):
    egress: Annotated[list[EgressEntry], Field(max_length=256)] = []
    """Where the pod may connect: `HOST[:PORT]`, `*.DOMAIN[:PORT]`, `CIDR[:PORT]`, `CIDR:*`, `service:NAMESPACE/NAME`,
    `kubernetes` or `internet`. No port means 443."""
    runtime_class_name: Name | None = None
    """A RuntimeClass, such as one for gVisor or Kata."""
    run_as_user: Annotated[int, Field(ge=0, le=2**31 - 1)] = 65532
    """The container's user id. 0 needs `sandbox.allowRoot` in the chart."""
    writable_root: bool = False
    """Let the container write to its image's files. Needs `sandbox.allowWritableRoot` in the chart."""
    temp_size: Quantity = "512Mi"
    """The bound on each of `/tmp` and the home directory."""


class Audit(Model):
    payloads: bool = False
    """Add arguments and results to audit lines, with credentials redacted."""


class Storage(Model):
    size: Quantity = "1Gi"
    """The size of the claim."""
    storage_class_name: Name | None = None
    """Its class. Default: the cluster's."""


class WorkloadSpec(PodFields):
    replicas: Annotated[int, Field(ge=0, le=1000)] = 1
    """The number of pods."""
    suspend: bool = False
    """Stop the pods, and wake for nobody."""
    sandbox: Sandbox = Sandbox()
    """What the container may do."""
    expose: Expose | None = None
    """Admit traffic from an ingress controller. Callers still need a token."""
    ca_bundle_ref: KeyRef | None = None
    """A ConfigMap key with further CA certificates, for a remote server, a model or an OIDC issuer."""
    audit: Audit = Audit()
    """What audit lines hold."""

    @property
    def stopped(self) -> bool:
        """It has no pods, and no call starts one."""
        return self.suspend or not self.replicas


class Condition(Model):
    type: Literal["Ready", "Reconciling", "Stalled"]
    """Ready: a granted call would be answered. Reconciling: a change is under way. Stalled: a person must act."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, in one word."""
    message: str
    """The cause, and what to do."""
    observed_generation: int
    """The generation of which it speaks."""
    last_transition_time: str
    """When `status` last changed."""


class WorkloadStatus(Model):
    observed_generation: int | None = None
    """The generation that the operator last acted on."""
    conditions: list[Condition] = Field(default_factory=list)
    """Ready, Reconciling and Stalled."""
    url: str | None = None
    """Where to call, and the audience that tokens must name."""
    replicas: int | None = None
    """The number of pods."""
    ready_replicas: int | None = None
    """The number of pods that take calls."""
    selector: str | None = None
    """The pods' labels, for autoscalers."""
    tools: list[str] | None = None
    """The names of the tools."""
    tool_count: int | None = None
    """The number of tools."""
    blocked_egress: list[str] | None = None
    """For each host that a pod was refused, the `sandbox.egress` entry that would admit it."""
    warnings: list[str] | None = None
    """What is amiss without stopping calls."""


class Metadata(Model):
    model_config = ConfigDict(extra="ignore")

    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    namespace: str = "default"
    uid: str = ""
    generation: int = 1
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class Workload(Model):
    role: ClassVar[Literal["server", "agent"]]
    plural: ClassVar[str]
    short_name: ClassVar[str]
    status_model: ClassVar[type[WorkloadStatus]]

    api_version: Literal["toolfleet.dev/v1alpha1"]
    kind: str
    metadata: Metadata
    spec: WorkloadSpec
    status: FreeForm = Field(default_factory=dict)

    @property
    def ref(self) -> Ref:
        return Ref(self.metadata.namespace, self.metadata.name)
