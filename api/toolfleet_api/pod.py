"""The fields that mean the same as in a pod."""

from typing import Annotated, Literal

from pydantic import Field

from toolfleet_api.fields import FreeForm, Model, Name, Quantity, Rule, exactly_one
from toolfleet_api.text import LABEL


class NameRef(Model):
    name: Name
    """The object's name, in this namespace."""


class OptionalRef(NameRef):
    optional: bool | None = None
    """Start even if it is missing."""


class KeyRef(NameRef):
    key: Name
    """The key that holds the value."""


class OptionalKeyRef(KeyRef, OptionalRef):
    pass


class EnvSource(Model):
    rules = (exactly_one("secret_key_ref", "config_map_key_ref", "field_ref", "resource_field_ref"),)

    secret_key_ref: OptionalKeyRef | None = None
    """A key of a Secret."""
    config_map_key_ref: OptionalKeyRef | None = None
    """A key of a ConfigMap."""
    field_ref: FreeForm | None = None
    """A field of the pod."""
    resource_field_ref: FreeForm | None = None
    """A request or limit of the container."""


class EnvVar(Model):
    rules = (
        Rule(
            "set value or valueFrom, not both",
            "!has(self.value) || !has(self.valueFrom)",
            lambda var: var.value is None or var.value_from is None,
        ),
    )

    name: Annotated[str, Field(pattern=r"^[ -<>-~]+$", max_length=253)]
    """The variable's name."""
    value: str | None = None
    """Its value. Keep credentials in Secrets."""
    value_from: EnvSource | None = None
    """Where its value comes from."""


class EnvFrom(Model):
    rules = (exactly_one("secret_ref", "config_map_ref"),)

    secret_ref: OptionalRef | None = None
    """A Secret whose keys become variables."""
    config_map_ref: OptionalRef | None = None
    """A ConfigMap whose keys become variables."""
    prefix: str | None = None
    """Goes before each name."""


class Volume(Model):
    rules = (
        exactly_one(
            *("secret", "config_map", "persistent_volume_claim", "empty_dir", "projected", "downward_api"),
            *("ephemeral", "csi", "host_path"),
        ),
    )

    name: Annotated[str, Field(pattern=f"^{LABEL}$", max_length=63)]
    """The name that `volumeMounts` uses."""
    secret: FreeForm | None = None
    """A Secret, by `secretName`."""
    config_map: FreeForm | None = None
    """A ConfigMap, by `name`."""
    persistent_volume_claim: FreeForm | None = None
    """A claim, by `claimName`. Unless it allows many nodes, only one pod runs at a time."""
    empty_dir: FreeForm | None = None
    """Scratch space that ends with the pod."""
    projected: FreeForm | None = None
    """Several sources in one directory."""
    downward_api: FreeForm | None = None
    """Fields of the pod as files."""
    ephemeral: FreeForm | None = None
    """A claim that ends with the pod."""
    csi: FreeForm | None = None
    """An inline CSI volume."""
    host_path: FreeForm | None = None
    """A path of the node. Needs `sandbox.allowHostPath` in the chart."""


class VolumeMount(Model):
    name: Name
    """The volume."""
    mount_path: Annotated[str, Field(pattern="^/", max_length=4096)]
    """Where it appears."""
    sub_path: str | None = None
    """The part of the volume to mount."""
    sub_path_expr: str | None = None
    """Like `subPath`, with `$(VARIABLE)` expanded."""
    read_only: bool | None = None
    """Refuse writes."""


class Resources(Model):
    requests: dict[str, Quantity] = Field(default_factory=dict)
    """What the scheduler reserves."""
    limits: dict[str, Quantity] = Field(default_factory=dict)
    """The most that the container may use."""


class Scheduling(Model):
    """Passed to the pod unchanged."""

    image_pull_secrets: list[NameRef] | None = None
    """Secrets with registry credentials."""
    service_account_name: Name | None = None
    """The pod's ServiceAccount. Its token is mounted only with `automountServiceAccountToken`."""
    node_selector: dict[str, str] | None = None
    """Labels that the node must have."""
    affinity: FreeForm | None = None
    """Scheduling affinity."""
    tolerations: list[FreeForm] | None = None
    """Taints that the pod tolerates."""
    topology_spread_constraints: list[FreeForm] | None = None
    """How replicas spread. By default they prefer different nodes."""
    priority_class_name: Name | None = None
    """The pod's priority class."""


class PodFields(Scheduling):
    env: Annotated[list[EnvVar], Field(max_length=512)] = []
    """Environment variables. Pods roll when a Secret or ConfigMap that they use changes."""
    env_from: Annotated[list[EnvFrom], Field(max_length=64)] = []
    """Secrets and ConfigMaps whose keys become variables."""
    volumes: Annotated[list[Volume], Field(max_length=64)] = []
    """Volumes that `volumeMounts` can name."""
    volume_mounts: list[VolumeMount] = Field(default_factory=list)
    """Where volumes appear in the container."""
    resources: Resources = Resources()
    """CPU and memory. What is not set comes from the chart."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """When to pull `image`."""
    automount_service_account_token: bool = False
    """Give the container, but never the gateway, a Kubernetes API token. Add `kubernetes` to `sandbox.egress` too."""
    pod_labels: dict[str, str] = Field(default_factory=dict)
    """Further labels for the pods. The chart's `sandbox.allowPodMetadata` must admit each key."""
    pod_annotations: dict[str, str] = Field(default_factory=dict)
    """Further annotations for the pods. The chart's `sandbox.allowPodMetadata` must admit each key."""
    termination_grace_period_seconds: Annotated[int, Field(ge=0)] | None = None
    """How long calls may go on in a stopping pod. Default: the longest timeout, but 45 for a server with a `port`."""
